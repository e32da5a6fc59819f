import { ConfigMap, type Controller, defineController, Secret } from "kubactor";
import { type Flow, createClaimMachine } from "./machine.ts";
import { createMigration } from "./migrate.ts";
import { TFApplyClaim } from "./resource.ts";
import { commands, computeStatus } from "./status.ts";
import type { TerraformSettings } from "./tasks/run-manager.ts";
import { createTasks } from "./tasks/tasks.ts";
import { STATE_STORE_RIGHTS } from "./tasks/state-store.ts";

/** Builds the controller of TFApplyClaim from its chart, its tasks and the RBAC rights that those need. */
export function createClaimController(flow: Flow, settings: TerraformSettings): Controller {
  return defineController({
    resource: TFApplyClaim,
    machine: createClaimMachine(flow, settings.maxApplies).provide({ actors: createTasks(settings) }),
    migrate: createMigration(flow),
    rights: [
      { resource: TFApplyClaim, verbs: ["patch"] },
      // ConfigMaps hold the text of a claim's plan, and a Secret holds its outputs.
      { resource: ConfigMap, verbs: ["get", "create", "patch", "delete"] },
      { resource: Secret, verbs: ["list", "watch"] },
      ...STATE_STORE_RIGHTS,
      ...settings.runner.rights,
    ],
    status: computeStatus,
    commands,
    // A change of the fingerprint cancels the approval. A destroy, a drift check and the time of an apply change
    // nothing that was reviewed, so those fields are left out.
    fingerprint: ({ spec: { destroy: _destroy, driftCheckSeconds: _period, applyWindow: _window, ...reviewed } }) =>
      reviewed,
    finalizer: { replaces: ["tfapplyclaim.claim.tmax.io/finalizer", "claim.tmax.io/terraform-protection"] },
  });
}
