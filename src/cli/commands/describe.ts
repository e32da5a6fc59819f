import { explainObject } from "../../analysis/describe/explain.ts";
import { formatChildIds, groupByState } from "../../analysis/describe/child-groups.ts";
import { describeLiveness, type Liveness } from "../../analysis/describe/liveness.ts";
import { formatTimeline } from "../../analysis/describe/timeline.ts";
import { readTimeline } from "../../core/checkpoint/history.ts";
import { indexOutline, type OutlineTree } from "../../core/outline/tree.ts";
import { formatAge } from "../../analysis/describe/format-duration.ts";
import { listConditions, summarizeObject } from "../../analysis/describe/object-summary.ts";
import { listHeldPermits } from "../../analysis/describe/permits.ts";
import { UPDATE_FAILED } from "../../core/status/status.ts";
import { isKubactorManager } from "../../kube/apply/managed-fields.ts";
import { LEASES, findLeasesOf } from "../../remote/leases.ts";
import { discountOldLease, judgeLeases } from "../../remote/liveness.ts";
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
  // Few users may list Leases. Without them, the description only lacks whether the controller is running.
  const [object, outline, leases] = await Promise.all([
    resources.read(name),
    resources.outline(),
    resources.client.list(LEASES).catch(() => undefined),
  ]);
  const now = Date.now();
  const age = (at: string): string => formatAge(now - Date.parse(at));
  const tree = outline && indexOutline(outline);
  const summary = summarizeObject(object, tree);
  const liveness = await findLiveness(resources, judgeLeases(leases, outline?.controller, now), object, tree);
  const refusal = await findRefusedUpdate(resources, object, now);
  const pools = await readPools(
    resources,
    summary.permits,
    outline ? findLeasesOf(leases ?? [], outline.controller) : [],
  );
  const { why, waitsFor, commands } = explainObject(summary, tree, { now, liveness, refusal, pools });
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
    Controller: [describeLiveness(liveness, now)].filter((line) => line !== why),
    Timeline: formatTimeline(readTimeline(checkpoint), now),
  };
  for (const [title, lines] of Object.entries(sections)) {
    for (const [index, line] of lines.entries()) {
      print(`${(index === 0 ? `${title}:` : "").padEnd(14)}${line.replaceAll("\n", " ")}`);
    }
  }
}

/** If the Lease has expired, this looks among the kind's objects for one that has been answered since. */
async function findLiveness(
  { client, kind, namespace }: ResourceClient,
  byLeases: Liveness,
  object: KubeObject,
  tree: OutlineTree | undefined,
): Promise<Liveness> {
  const findLastAnswer = (objects: readonly KubeObject[]): number =>
    objects.reduce((last, other) => Math.max(last, summarizeObject(other, tree).answeredAt), 0);
  const liveness = discountOldLease(byLeases, findLastAnswer([object]));
  if (liveness.is !== "expired") return liveness;
  const others = await client
    .list({ kind })
    .catch(() => client.list({ kind, namespace }))
    .catch(() => []);
  return discountOldLease(liveness, findLastAnswer(others));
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
