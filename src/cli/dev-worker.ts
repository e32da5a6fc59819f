import { describeKind } from "../../visualizations/server/kinds.ts";
import { toReportedStep } from "../../visualizations/server/cluster/unstored-steps.ts";
import { getCompiled } from "../core/controller.ts";
import { installCrd } from "../kube/client/install.ts";
import { crdsOf, policiesFor } from "./crds.ts";
import type { News } from "./dev-process.ts";
import { applyAll } from "./install.ts";
import type { Loaded } from "./load.ts";
import { type RunFlags, run } from "./run.ts";
import { print } from "./terminal.ts";
import { findingLines } from "./verify.ts";

/** The process that `dev` starts anew after each edit: `run`, after installing the CRDs, telling its parent all that happens. */
export function work(modules: readonly Loaded[], flags: RunFlags): Promise<void> {
  if (!process.send) throw new Error("Only `kubactor dev` can start this command.");
  // Its parent is gone, and the control plane with it, so there is nothing to finish.
  process.on("disconnect", () => process.exit());
  const tell = (news: News): void => void process.send?.(news, () => {});
  return run(modules, flags, {
    async prepare(controllers, client) {
      await Promise.all(crdsOf(controllers).map((crd) => installCrd(client, crd)));
      await applyAll(client, policiesFor(modules, controllers), "the controllers' admission rules");
      for (const line of findingLines(controllers)) print(line);
      tell({ type: "installed", kinds: controllers.map(getCompiled).map(describeKind) });
    },
    onStep: (committed) => tell({ type: "step", step: toReportedStep(committed) }),
  });
}
