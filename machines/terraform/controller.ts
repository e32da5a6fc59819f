import { ConfigMap, type Controller, defineController, Secret } from "kubactor";
import { type Flow, machineFor } from "./machine.ts";
import { migrationFor } from "./migrate.ts";
import { TFApplyClaim } from "./resource.ts";
import { commands, statusOf } from "./status.ts";
import type { Settings } from "./steps.ts";
import { createTasks } from "./tasks.ts";
import { VAULT_RIGHTS } from "./vault.ts";

export function claimController(flow: Flow, settings: Settings): Controller {
  return defineController({
    resource: TFApplyClaim,
    machine: machineFor(flow).provide({ actors: createTasks(settings) }),
    migrate: migrationFor(flow),
    rights: [
      { resource: TFApplyClaim, verbs: ["patch"] },
      // The text of its plan, and the Secret with its outputs.
      { resource: ConfigMap, verbs: ["get", "create", "patch", "delete"] },
      { resource: Secret, verbs: ["list", "watch"] },
      ...VAULT_RIGHTS,
      ...settings.runner.rights,
    ],
    status: statusOf,
    commands,
    // What an approval is pinned to. Asking for a destroy or a drift check changes nothing that was reviewed.
    fingerprint: ({ spec: { destroy: _destroy, driftCheckSeconds: _period, ...reviewed } }) => reviewed,
    finalizer: { replaces: ["tfapplyclaim.claim.tmax.io/finalizer", "claim.tmax.io/terraform-protection"] },
  });
}
