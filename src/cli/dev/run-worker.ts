import { describeKind } from "../../../visualizations/server/kinds.ts";
import { toReportedStep } from "../../../visualizations/server/cluster/unstored-steps.ts";
import { getCompiled } from "../../core/controller.ts";
import { installCrd } from "../../kube/client/install.ts";
import { findWebhookNeeds } from "../../runtime/webhooks/needs.ts";
import { removeLocalWebhooks, serveLocalWebhooks } from "../../testing/local-webhooks.ts";
import { buildCrds, buildPolicies } from "../commands/crds.ts";
import { report } from "./report-failures.ts";
import { applyManifests } from "./apply-manifests.ts";
import type { LoadedModule } from "../load.ts";
import { type RunFlags, run } from "../commands/run.ts";
import { print } from "../terminal.ts";
import { formatOpenFindings, listOpenFindings } from "../commands/verify.ts";

const WEBHOOKS = "kubactor-dev";

/**
 * The hidden command that `dev` starts again after each edit. It installs the CRDs, does what `run` does, and reports
 * each step to its parent.
 */
export function runWorker(modules: readonly LoadedModule[], flags: RunFlags): Promise<void> {
  if (!process.send) throw new Error("Only `kubactor dev` can start this command.");
  // If the parent is gone then so is the control plane, and there is nothing left to finish.
  process.on("disconnect", () => process.exit());
  return run(modules, flags, {
    async prepare(controllers, client) {
      const needs = findWebhookNeeds(controllers.map(getCompiled));
      const webhooks = needs && (await serveLocalWebhooks(WEBHOOKS, needs, { client, isUp: () => true }));
      await Promise.all(buildCrds(controllers, webhooks?.conversion).map((crd) => installCrd(client, crd)));
      await (webhooks ? webhooks.enforce(undefined) : removeLocalWebhooks(WEBHOOKS, client));
      await applyManifests(client, buildPolicies(modules, controllers), "the controllers' admission rules");
      const findings = listOpenFindings(controllers);
      for (const line of formatOpenFindings(findings)) print(line);
      report({
        type: "installed",
        kinds: controllers.map(getCompiled).map(describeKind),
        findings: findings.map(([name, open]) => [
          name,
          open.map(({ state, machine, rule, problem, fix }) => ({ state, machine, rule, problem, fix })),
        ]),
      });
    },
    onStep: (committed) => report({ type: "step", step: toReportedStep(committed) }),
  });
}
