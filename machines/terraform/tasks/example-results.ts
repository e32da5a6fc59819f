import { type ClaimTaskResult, failed, succeeded } from "../context.ts";
import { REASONS } from "./input-error.ts";

const commit = "0123abc";
const counts = { added: 1, updated: 0, deleted: 0 };
const log = `  # terraform_data.example will be created
  + resource "terraform_data" "example" {
      + id = (known after apply)
    }

Plan: 1 to add, 0 to change, 0 to destroy.`;

const failures = (reason: string): Record<string, ClaimTaskResult> => ({
  failed: failed(reason, "The provider refused."),
  interrupted: { ...failed(reason, "The run was killed."), outcome: "interrupted" },
});

/** Example results of each task, which a person chooses from in the visualizer's simulation. */
export const EXAMPLES = {
  plain: { succeeded: succeeded() },
  check: { succeeded: succeeded(), failed: failed(REASONS.noSecret, "The Secret does not exist.") },
  initialize: { succeeded: succeeded(), failed: failed(REASONS.init, "A provider cannot be found.") },
  plan: {
    succeeded: succeeded({ plan: { hash: "5eed", commit, resource: counts }, lastPlan: { commit, log } }),
    failed: failed(REASONS.plan, "The code has a syntax error."),
  },
  verifyPlan: {
    succeeded: succeeded({ mayOwn: true, applied: { commit } }),
    unplanned: { outcome: "unplanned", updates: {} },
    failed: failed(REASONS.apply, "The saved plan is not the one that was reviewed."),
  },
  apply: { succeeded: succeeded({ counts, outputs: { id: "example" } }), ...failures(REASONS.apply) },
  checkDrift: {
    "in sync": succeeded({ drift: { status: "False", message: "" } }),
    drifted: succeeded({ drift: { status: "True", message: "The applied commit has 1 to add." } }),
  },
  destroy: { succeeded: succeeded(), ...failures(REASONS.destroy) },
} satisfies Record<string, Record<string, ClaimTaskResult>>;
