import { CronText, defineResource, Duration, type ObjectOf, StoredReview, TimeZone } from "kubactor";
import { z } from "zod";

const text = (description: string): z.ZodOptional<z.ZodString> => z.string().optional().describe(description);
const names = (description: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z.array(z.string()).max(32).optional().describe(description);
const counts = z.object({ added: z.int().optional(), updated: z.int().optional(), deleted: z.int().optional() });
const ofPlan = z
  .object({
    plan: z
      .string()
      .optional()
      .describe("The command is refused unless this is the hash of the saved plan.")
      .meta({ pin: "status.plan.hash", review: ["status.plan.review", "status.plans.0.log"] }),
  })
  .optional();

const applyWindow = z.object({
  cron: CronText.describe("When the window opens, such as 0 2 * * *."),
  duration: Duration.describe("How long it stays open, such as 2h."),
  timeZone: TimeZone.optional().describe("A name such as Europe/Berlin. UTC if left out."),
});

// What a step uses is checked by a task and not by the schema, so that a wrong value leads to the phase Error, where it
// can be corrected.
const spec = z.object({
  type: z.enum(["public", "private"]).describe("Whether Git needs a token or an SSH key."),
  url: z.string().describe("The HTTP, HTTPS or SSH URL of a Git repository with Terraform code."),
  version: z.string().describe("Selects the image of the job runner. The local runner uses the program it has."),
  branch: text("A branch, a tag or a commit. The default branch if empty."),
  path: text("The folder of the code in the repository. Its root if empty."),
  submodules: z.boolean().optional().describe("Whether Git submodules are fetched. They are unless this is false."),
  workspace: text("The Terraform workspace, which is made if need be. The default one if empty."),
  secret: text("A Secret in this namespace with the key token, or for SSH with ssh-privatekey and known_hosts."),
  varFiles: names("Files of variables in the repository, from the folder of the code."),
  variable: text("Variables as a=1, b=2."),
  variables: z.record(z.string(), z.string()).optional().describe("Variables whose values may hold commas."),
  variableSecrets: names("Secrets in this namespace whose keys are variables."),
  backendConfigFiles: names("Files of settings for the code's backend, from the folder of the code."),
  backendConfigSecrets: names("Secrets in this namespace whose keys are settings for the code's backend."),
  backendConfig: z.record(z.string(), z.string()).optional().describe("Settings for the code's backend."),
  outputsSecret: text("A Secret to make in this namespace, with all outputs of the last apply."),
  driftCheckSeconds: z
    .int()
    .min(30)
    .max(31_536_000)
    .optional()
    .describe("How often to check an applied claim for drift."),
  applyWindow: applyWindow.optional().describe("When an apply may begin. At any time if left out."),
  destroy: z.boolean().optional().describe("Asks for destruction. The controller resets it."),
});

const status = z.object({
  action: text("Set to Approve, Reject, Plan or Apply. The controller clears it."),
  prephase: text("The resting phase before this one."),
  reason: text("Why the claim is in Error, or was rejected."),
  message: text("What the tool said, or what to do next."),
  plan: z
    .object({ hash: z.string(), commit: z.string(), resource: counts, review: StoredReview.optional() })
    .optional()
    .describe("The saved plan, which Apply would run."),
  plans: z
    .array(
      z.object({ lastexectiontime: z.string().optional(), commit: z.string().optional(), log: z.string().optional() }),
    )
    .optional()
    .describe("The last five plans, newest first."),
  apply: text("The output of the last apply."),
  destroy: text("The output of the last destroy."),
  url: text("The repository that was applied."),
  branch: text("The branch that was applied."),
  commit: text("The commit that was applied."),
  resource: counts.optional().describe("The counts of the last apply or destroy."),
  outputs: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("The outputs of the last apply that are not sensitive, by name."),
  stateNamespace: text("The namespace that holds the claim's state, plans and Jobs."),
  version: text("The program that last ran."),
  state: text("State that tfc-operator left here. The controller moves it into a Secret."),
});

/** The custom resource. It has every field of tfc-operator's, so that existing claims keep working. */
export const TFApplyClaim = defineResource({
  group: "claim.tmax.io",
  version: "v1alpha1",
  kind: "TFApplyClaim",
  shortNames: ["tfc"],
  description: "Terraform code in a Git repository, which an administrator approves, plans and applies.",
  spec,
  status,
  commands: {
    Approve: ofPlan.describe("Lets the claim's code run. In the plan-first flow, it applies the saved plan."),
    Reject: z
      .object({ reason: text("Why, for whoever made the claim.") })
      .optional()
      .describe("Withdraws approval, and discards the saved plan."),
    Plan: z.undefined().describe("Makes a plan of the branch as it is now. No infrastructure is changed."),
    Apply: ofPlan.describe(
      "Applies the saved plan, and so changes infrastructure. With none, it makes one for review.",
    ),
  },
  printerColumns: [
    { name: "Type", jsonPath: ".spec.type" },
    { name: "Phase", jsonPath: ".status.phase" },
    { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" },
  ],
  rules: [
    {
      rule: "oldSelf.hasValue() || !has(self.spec.destroy) || !self.spec.destroy",
      optionalOldSelf: true,
      message: "Cannot set spec.destroy as TRUE when create TFApplyClaim at first",
    },
    {
      rule: "oldSelf.hasValue() || self.spec.type != 'private' || (has(self.spec.secret) && self.spec.secret != '')",
      optionalOldSelf: true,
      message: "In order to use the private type, need to fill out the secret name in your namespace.",
    },
  ],
  deletionRules: [
    {
      rule: "!has(self.status) || !has(self.status.phase) || self.status.phase != 'Applied'",
      message: "Destroying action must precede deleting tfapplyclaim resource",
    },
  ],
});

export type Claim = ObjectOf<typeof TFApplyClaim>;
export type ClaimStatus = z.output<typeof status>;
