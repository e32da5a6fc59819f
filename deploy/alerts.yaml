# Prometheus rules for any kubactor process. docs/metrics.md says what to do about each.
groups:
  - name: kubactor
    rules:
      - alert: KubactorStuckInState
        # A state that waits for a person, such as an approval, can be left out with state!="...".
        expr: max by (namespace, controller, state) (kubactor_state_longest_seconds{health=~"waiting|working"}) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An object of {{ $labels.controller }} has been in {{ $labels.state }} for over an hour."

      - alert: KubactorObjectsInTrouble
        expr: sum by (namespace, controller, state, health) (kubactor_objects{health=~"stalled|failing"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Objects of {{ $labels.controller }} are {{ $labels.health }} in {{ $labels.state }}: {{ $value }}."

      - alert: KubactorNoLeader
        expr: max by (namespace, name) (leader_election_master_status and on (job, instance) kubactor_build_info) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No process holds the Lease {{ $labels.name }}."

      - alert: KubactorWatchFailing
        expr: sum by (namespace, kind) (increase(kubactor_watch_restarts_total{reason="failure"}[5m])) > 3
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The watch on {{ $labels.kind }} keeps failing."

      - alert: KubactorWritesFailing
        expr: |
          sum by (namespace, controller) (
            increase(controller_runtime_reconcile_errors_total[5m]) and on (job, instance) kubactor_build_info
          ) > 3
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.controller }} cannot write status or finalizers."

      - alert: KubactorQueueBacklog
        expr: |
          min_over_time(workqueue_depth[15m]) > 100 and on (job, instance) kubactor_build_info
        labels: { severity: warning }
        annotations:
          summary: "The queue {{ $labels.name }} has held over 100 jobs for 15 minutes."

      - alert: KubactorPermitHeldByStalledObject
        expr: sum by (namespace, permit, key) (kubactor_permit_holders{status="stalled"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Stalled objects hold the permit {{ $labels.permit }}{{ with $labels.key }} for {{ . }}{{ end }}: {{ $value }}."
