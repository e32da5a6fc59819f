import { explainObject, spanOf } from "../core/explain.ts";
import { labelOf } from "../core/nodes.ts";
import { statusOf } from "../core/observe.ts";
import { isRecord } from "../resource/object.ts";
import { type ConnectionFlags, targetOf } from "./target.ts";
import { print } from "./terminal.ts";

export async function describe(target: string, flags: ConnectionFlags): Promise<void> {
  const { scope, name } = await targetOf(target, flags);
  const [object, outline] = await Promise.all([scope.read(name), scope.outline()]);
  const now = Date.now();
  const age = (at: string): string => spanOf(now - Date.parse(at));
  const { checkpoint, waitsFor, commands } = explainObject(object, outline, now);
  const { history = [], lastCommand: last } = checkpoint ?? {};
  const { conditions } = statusOf(object);
  const since = history.at(-1)?.at;

  const sections: Record<string, string[]> = {
    Resource: [scope.nameOf(name)],
    State: checkpoint ? [`${labelOf(checkpoint.state)}${since ? `, for ${age(since)}` : ""}`] : ["unknown"],
    "Waits for": waitsFor,
    Commands: checkpoint
      ? [commands ? commands.join(", ") || "none in this state" : "unknown: no chart can be read from the CRD"]
      : [],
    "Last command": last
      ? [`${last.type}, ${last.outcome} ${age(last.at)} ago${last.reason ? `: ${last.reason}` : ""}`]
      : [],
    Conditions: (Array.isArray(conditions) ? conditions : [])
      .filter(isRecord)
      .map(({ type, status, reason, message }) =>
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
