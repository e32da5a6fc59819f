import { crdsOf, policiesFor } from "./crds.ts";
import { applyAll, installCrd } from "./install.ts";
import type { Loaded } from "./load.ts";
import { type RunFlags, run } from "./run.ts";

/** The process that `dev` starts anew after each edit: `run`, after installing the CRDs and saying so. */
export function work(modules: readonly Loaded[], flags: RunFlags): Promise<void> {
  if (!process.send) throw new Error("Only `kubactor dev` can start this command.");
  // Its parent is gone, and the control plane with it, so there is nothing to finish.
  process.on("disconnect", () => process.exit());
  return run(modules, flags, async (controllers, client) => {
    await Promise.all(crdsOf(controllers).map((crd) => installCrd(client, crd)));
    await applyAll(client, policiesFor(controllers), "the controllers' deletion rules");
    process.send?.("installed");
  });
}
