#!/usr/bin/env node
import { createProgram } from "./program.ts";

// As in `kubactor crds website | head`.
process.stdout.on("error", () => process.exit());

try {
  await createProgram().parseAsync();
} catch (error) {
  const { explain } = await import("../kube/errors.ts");
  const { printable } = await import("./terminal.ts");
  console.error(`kubactor: ${printable(explain(error))}`);
  if (process.env.KUBACTOR_DEBUG) console.error(error);
  process.exitCode = 1;
}
// Whatever a controller's module has left open must not keep a finished command alive.
process.stdout.write("", () => process.exit());
