import { explain } from "../core/explain.ts";
import { treeOf } from "../core/outline/tree.ts";
import { spanOf } from "../core/span.ts";
import { conditionsOf, standingOf } from "../core/standing.ts";
import { LEASES, leaseEndOf } from "../remote/leases.ts";
import { isRecord } from "../resource/object.ts";
import { type ConnectionFlags, targetOf } from "./target.ts";
import { print } from "./terminal.ts";

export async function describe(target: string, flags: ConnectionFlags): Promise<void> {
  const { scope, name } = await targetOf(target, flags);
  // Few users may list Leases, and the object alone says nearly as much.
  const [object, outline, leases] = await Promise.all([
    scope.read(name),
    scope.outline(),
    scope.client.list(LEASES).catch(() => []),
  ]);
  const now = Date.now();
  const age = (at: string): string => spanOf(now - Date.parse(at));
  const tree = outline && treeOf(outline);
  const standing = standingOf(object, tree);
  const leaseEnded = outline && leaseEndOf(leases, outline.controller, now);
  const { why, waitsFor, commands } = explain(standing, tree, { now, leaseEnded });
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
