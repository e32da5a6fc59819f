import { explainObject } from "../analysis/describe/explain.ts";
import { indexOutline } from "../core/outline/tree.ts";
import { formatAge } from "../analysis/describe/format-duration.ts";
import { conditionsOf, summarizeObject } from "../analysis/describe/object-summary.ts";
import { UPDATE_FAILED } from "../core/status/status.ts";
import { isKubactorManager } from "../kube/apply/managed-fields.ts";
import { LEASES, findLeaseExpiry } from "../remote/leases.ts";
import type { ResourceClient } from "../remote/resource-client.ts";
import { isRecord, type KubeObject } from "../resource/object.ts";
import { EVENT } from "../runtime/observability/event-recorder.ts";
import { type ConnectionFlags, targetOf } from "./target.ts";
import { print } from "./terminal.ts";

/** A controller repeats a refused update at least twice a minute, and renews its Event each time. */
const REFUSAL_LIFETIME = 120_000;

export async function describe(target: string, flags: ConnectionFlags): Promise<void> {
  const { scope, name } = await targetOf(target, flags);
  // Few users may list Leases, and the object alone says nearly as much.
  const [object, outline, leases] = await Promise.all([
    scope.read(name),
    scope.outline(),
    scope.client.list(LEASES).catch(() => []),
  ]);
  const now = Date.now();
  const age = (at: string): string => formatAge(now - Date.parse(at));
  const tree = outline && indexOutline(outline);
  const standing = summarizeObject(object, tree);
  const leaseEnded = outline && findLeaseExpiry(leases, outline.controller, now);
  const refusal = await findRefusedUpdate(scope, object, now);
  const { why, waitsFor, commands } = explainObject(standing, tree, { now, leaseEnded, refusal });
  const { checkpoint, leaves } = standing;
  const { history = [], lastCommand: last } = checkpoint ?? {};
  const since = history.at(-1)?.at;
  const fieldsOf = (command: string): string => {
    const { properties } = outline?.commands.find((other) => other.name === command)?.data?.schema ?? {};
    return isRecord(properties) ? ` {${Object.keys(properties).join(", ")}}` : "";
  };
  const offered = commands?.flatMap((offer) =>
    offer.takes
      ? `${offer.name}${fieldsOf(offer.name)}${offer.guards ? ` (if ${offer.guards.join(" or ")})` : ""}`
      : [],
  );

  const sections: Record<string, string[]> = {
    Resource: [scope.nameOf(name)],
    State: [leaves.length > 0 ? `${leaves.join(", ")}${since ? `, for ${age(since)}` : ""}` : "unknown"],
    Why: [why],
    "Also for": waitsFor.filter((line) => !why.includes(line)),
    Commands: checkpoint
      ? [offered ? offered.join(", ") || "none in this state" : "unknown: no chart can be read from the CRD"]
      : [],
    "Last command": last
      ? [`${last.type}, ${last.outcome} ${age(last.at)} ago${last.reason ? `: ${last.reason}` : ""}`]
      : [],
    Conditions: conditionsOf(object).map(({ type, status, reason, message }) =>
      [[type, status].join("="), reason, message].filter(Boolean).join("  "),
    ),
    Timeline: history.map(
      ({ at, event, from, to }) => `${`${age(at)} ago`.padEnd(9)} ${from ? `${from} → ` : ""}${to}  (${event})`,
    ),
  };
  for (const [title, lines] of Object.entries(sections)) {
    for (const [index, line] of lines.entries()) {
      print(`${(index === 0 ? `${title}:` : "").padEnd(14)}${line.replaceAll("\n", " ")}`);
    }
  }
}

/** Why the controller cannot update the object, if its Events say so. Status cannot tell of that itself. */
async function findRefusedUpdate(
  { client }: ResourceClient,
  { metadata }: KubeObject,
  now: number,
): Promise<string | undefined> {
  const fields = `involvedObject.uid=${metadata.uid},reason=${UPDATE_FAILED}`;
  const events = await client.list({ kind: EVENT, namespace: metadata.namespace ?? "default", fields }).catch(() => []);
  const timeOf = (text: string = ""): number => Date.parse(text) || 0;
  const written = (metadata.managedFields ?? []).filter(({ manager }) => isKubactorManager(manager));
  const since = Math.max(now - REFUSAL_LIFETIME, ...written.map(({ time }) => timeOf(time)));
  return (events as (KubeObject & { lastTimestamp?: string; message: string })[])
    .filter(({ lastTimestamp }) => timeOf(lastTimestamp) >= since)
    .sort((a, b) => timeOf(a.lastTimestamp) - timeOf(b.lastTimestamp))
    .at(-1)?.message;
}
