import { type Controller, defineController } from "kubactor";
import { machine } from "./machine.ts";
import { TFApplyClaim } from "./resource.ts";
import { commands, statusOf } from "./status.ts";
import type { Settings } from "./steps.ts";
import { createTasks } from "./tasks.ts";
import { VAULT_RIGHTS } from "./vault.ts";

export function claimController(flow: "approve-first" | "plan-first", settings: Settings): Controller {
  return defineController({
    resource: TFApplyClaim,
    machine: machine.provide({ actors: createTasks(settings), guards: { planFirst: () => flow === "plan-first" } }),
    rights: [{ resource: TFApplyClaim, verbs: ["patch"] }, ...VAULT_RIGHTS, ...settings.runner.rights],
    status: statusOf,
    commands,
    // What an approval is pinned to. Asking for a destroy or a drift check changes nothing that was reviewed.
    fingerprint: ({ spec: { destroy: _destroy, driftCheckSeconds: _period, ...reviewed } }) => reviewed,
    finalizer: { replaces: ["tfapplyclaim.claim.tmax.io/finalizer", "claim.tmax.io/terraform-protection"] },
  });
}
