import { explainObject } from "../../analysis/describe/explain.ts";
import { formatChildIds, groupByState } from "../../analysis/describe/child-groups.ts";
import { withoutUnmovedRegions } from "../../core/checkpoint/history.ts";
import { indexOutline } from "../../core/outline/tree.ts";
import { formatAge } from "../../analysis/describe/format-duration.ts";
import { listConditions, summarizeObject } from "../../analysis/describe/object-summary.ts";
import { listHeldPermits } from "../../analysis/describe/permits.ts";
import { UPDATE_FAILED } from "../../core/status/status.ts";
import { isKubactorManager } from "../../kube/apply/managed-fields.ts";
import { LEASES, findLeaseExpiry, findLeasesOf } from "../../remote/leases.ts";
import { readPools } from "../../remote/permit-pools.ts";
import type { ResourceClient } from "../../remote/resource-client.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import { EVENT } from "../../runtime/observability/event-recorder.ts";
import { type ConnectionFlags, resolveTarget } from "../target.ts";
import { print } from "../terminal.ts";

/**
 * How long an Event about a refused update counts as current. A controller retries at least twice a minute, and renews
 * the Event each time.
 */
const REFUSAL_LIFETIME = 120_000;
const MOST_MESSAGES = 10;

/**
 * `kubactor describe`: prints a resource's state, what it waits for, the commands that it accepts, and its timeline.
 */
export async function describe(target: string, flags: ConnectionFlags): Promise<void> {
  const { resources, name } = await resolveTarget(target, flags);
  // Few users may list Leases. Without them, the description only lacks whether the controller's Lease has expired.
  const [object, outline, leases] = await Promise.all([
    resources.read(name),
    resources.outline(),
    resources.client.list(LEASES).catch(() => []),
  ]);
  const now = Date.now();
  const age = (at: string): string => formatAge(now - Date.parse(at));
  const tree = outline && indexOutline(outline);
  const summary = summarizeObject(object, tree);
  const leaseEnded = outline && findLeaseExpiry(leases, outline.controller, now);
  const refusal = await findRefusedUpdate(resources, object, now);
  const pools = await readPools(resources, summary.permits, outline ? findLeasesOf(leases, outline.controller) : []);
  const { why, waitsFor, commands } = explainObject(summary, tree, { now, leaseEnded, refusal, pools });
  const { checkpoint, leaves, children, mailbox } = summary;
  const { history = [], lastCommand: last } = checkpoint ?? {};
  const since = history.at(-1)?.at;
  const formatFields = (command: string): string => {
    const { properties } = outline?.commands.find((other) => other.name === command)?.data?.schema ?? {};
    return isRecord(properties) ? ` {${Object.keys(properties).join(", ")}}` : "";
  };
  const offered = commands?.flatMap((offer) =>
    offer.takes
      ? `${offer.name}${formatFields(offer.name)}${offer.guards ? ` (if ${offer.guards.join(" or ")})` : ""}`
      : [],
  );
  const waiting = mailbox.filter(({ outcome }) => !outcome);

  const sections: Record<string, string[]> = {
    Resource: [resources.nameOf(name)],
    State: [leaves.length > 0 ? `${leaves.join(", ")}${since ? `, for ${age(since)}` : ""}` : "unknown"],
    Machines: groupByState(children).map((group) => {
      const [{ machine, leaves: states }] = group;
      return `${formatChildIds(group)} (${machine.src}): ${machine.done ? "ended in " : ""}${states.join(", ")}`;
    }),
    Why: [why],
    "Also for": waitsFor,
    Holds: listHeldPermits(summary.permits, pools),
    Commands: checkpoint
      ? [
          offered
            ? offered.join(", ") || "none in this state"
            : "unknown: no chart can be read from the CRD. Reading a CRD takes a ClusterRoleBinding, not a RoleBinding.",
        ]
      : [],
    "Last command": last
      ? [`${last.type}, ${last.outcome} ${age(last.at)} ago${last.reason ? `: ${last.reason}` : ""}`]
      : [],
    "Sent by": last ? [last.by ?? "unknown"] : [],
    Mailbox: [
      ...waiting.slice(0, MOST_MESSAGES).map(({ type, from }) => `${type} from ${from}`),
      ...(waiting.length > MOST_MESSAGES ? [`and ${waiting.length - MOST_MESSAGES} more`] : []),
    ],
    Conditions: listConditions(object).map(({ type, status, reason, message }) =>
      [[type, status].join("="), reason, message].filter(Boolean).join("  "),
    ),
    Timeline: history
      .map(withoutUnmovedRegions)
      .map(
        ({ at, event, from, to, by }) =>
          `${`${age(at)} ago`.padEnd(9)} ${from ? `${from} → ` : ""}${to}  (${event}${by ? ` from ${by}` : ""})`,
      ),
  };
  for (const [title, lines] of Object.entries(sections)) {
    for (const [index, line] of lines.entries()) {
      print(`${(index === 0 ? `${title}:` : "").padEnd(14)}${line.replaceAll("\n", " ")}`);
    }
  }
}

/**
 * Finds the Event that says why the controller cannot update the object. Status cannot report that, since it cannot be
 * written.
 */
async function findRefusedUpdate(
  { client }: ResourceClient,
  { metadata }: KubeObject,
  now: number,
): Promise<string | undefined> {
  const fields = `involvedObject.uid=${metadata.uid},reason=${UPDATE_FAILED}`;
  const events = await client.list({ kind: EVENT, namespace: metadata.namespace ?? "default", fields }).catch(() => []);
  const parseTime = (text: string = ""): number => Date.parse(text) || 0;
  const written = (metadata.managedFields ?? []).filter(({ manager }) => isKubactorManager(manager));
  const since = Math.max(now - REFUSAL_LIFETIME, ...written.map(({ time }) => parseTime(time)));
  return (events as (KubeObject & { lastTimestamp?: string; message: string })[])
    .filter(({ lastTimestamp }) => parseTime(lastTimestamp) >= since)
    .sort((a, b) => parseTime(a.lastTimestamp) - parseTime(b.lastTimestamp))
    .at(-1)?.message;
}
