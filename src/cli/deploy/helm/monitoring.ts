import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import type { Manifest } from "../../../resource/crd/admission-policy.ts";
import type { ObjectName } from "../../../resource/object.ts";
import { PACKAGE_ROOT } from "../../package.ts";
import { buildLabels } from "../build-manifests.ts";
import { choose, expression, itemsOf, toOperand, unlessEmpty, when } from "../expression.ts";
import type { Settings } from "../settings.ts";
import { buildSelectorLabels } from "../workload.ts";
import type { ChartValues } from "./values.ts";

const API_VERSION = "monitoring.coreos.com/v1";
/** The name of a series in a query, with the brace of its matchers if it has some. */
const SERIES = /\b((?:kubactor|workqueue|controller_runtime|rest_client|leader_election)_\w+)(\{?)/g;

/** Builds the Prometheus Operator's ServiceMonitor and PrometheusRule. */
export function buildMonitoring(
  settings: Settings,
  { metrics, serviceMonitor, prometheusRule }: ChartValues,
): Manifest[] {
  const { name, namespace } = settings;
  const buildMetadata = (added: object): ObjectName & { labels: string } => {
    const labels = expression(`(merge ${toOperand(buildLabels(settings))} ${toOperand(added)})`);
    return { name, namespace, labels };
  };
  const endpoint = {
    port: "metrics",
    // Prometheus would otherwise put the Pod's namespace in place of an object's, in a controller's own gauges.
    honorLabels: true,
    interval: unlessEmpty(serviceMonitor.interval),
    scheme: choose(metrics.secure, "https", "http"),
    bearerTokenFile: choose(metrics.secure, "/var/run/secrets/kubernetes.io/serviceaccount/token", undefined),
    // Each Pod signs a certificate of its own.
    tlsConfig: choose(metrics.secure, { insecureSkipVerify: true }, undefined),
  };
  const rules = [...readAlerts(`job="${name}",namespace="${namespace}"`), ...itemsOf(prometheusRule.extraRules)];
  return [
    ...when(serviceMonitor.enabled, [
      {
        apiVersion: API_VERSION,
        kind: "ServiceMonitor",
        metadata: buildMetadata(serviceMonitor.labels),
        spec: { selector: { matchLabels: buildSelectorLabels(settings) }, endpoints: [endpoint] },
      },
    ]),
    ...when(prometheusRule.enabled, [
      {
        apiVersion: API_VERSION,
        kind: "PrometheusRule",
        metadata: buildMetadata(prometheusRule.labels),
        spec: { groups: [{ name, rules }] },
      },
    ]),
  ];
}

/** Reads the package's alerts, and limits them to these Pods. Two releases would otherwise both raise each alert. */
function readAlerts(matchers: string): object[] {
  const { groups }: { groups: { rules: { expr: string }[] }[] } = parse(
    readFileSync(join(PACKAGE_ROOT, "deploy/alerts.yaml"), "utf8"),
  );
  const limit = (_: string, series: string, brace: string): string => `${series}{${matchers}${brace ? "," : "}"}`;
  return groups.flatMap(({ rules }) => rules).map((rule) => ({ ...rule, expr: rule.expr.replace(SERIES, limit) }));
}
