import { statusOf } from "../core/step/observe.ts";
import { type ConnectionFlags, targetOf } from "./target.ts";
import { print } from "./terminal.ts";

export async function reset(target: string, flags: ConnectionFlags): Promise<void> {
  const { scope, name } = await targetOf(target, flags);
  // A command was meant for the state that is being dropped.
  const written = await scope.edit(
    name,
    (object) =>
      ["machine", "command"]
        .filter((key) => key in statusOf(object))
        .map((key) => ({ op: "remove", path: `/status/${key}` })),
    "status",
  );
  const what = scope.nameOf(name);
  print(
    written
      ? `Dropped the checkpoint of ${what}. Its machine starts from its initial state.`
      : `${what} has no checkpoint.`,
  );
}
