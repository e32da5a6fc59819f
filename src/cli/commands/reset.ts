import { statusOf } from "../../core/step/observe.ts";
import { type ConnectionFlags, resolveTarget } from "../target.ts";
import { print } from "../terminal.ts";

/** `kubactor reset`: drops a resource's checkpoint, so that its machine starts from its initial state. */
export async function reset(target: string, flags: ConnectionFlags): Promise<void> {
  const { resources, name } = await resolveTarget(target, flags);
  // A waiting command is dropped too, since it was meant for the old state.
  const written = await resources.edit(
    name,
    (object) =>
      ["machine", "command"]
        .filter((key) => key in statusOf(object))
        .map((key) => ({ op: "remove", path: `/status/${key}` })),
    "status",
  );
  const what = resources.nameOf(name);
  print(
    written
      ? `Dropped the checkpoint of ${what}. Its machine starts from its initial state.`
      : `${what} has no checkpoint.`,
  );
}
