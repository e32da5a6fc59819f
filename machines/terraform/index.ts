import { readFile } from "node:fs/promises";
import { defineOperator, messageOf } from "kubactor";
import { z } from "zod";
import { createClaimController } from "./controller.ts";
import { JobRunner } from "./runners/job.ts";
import { LocalRunner } from "./runners/local.ts";

const NO_RUNNER =
  "--runner is required, since it decides what a repository's code may do. With `--runner job --runner-image VERSION=IMAGE`, each step runs in a Pod that can reach only its tenant's state. With `--runner local`, the code runs beside the operator, and can use its files and credentials.";

const quantities = z
  .array(
    z
      .string()
      .regex(/^[a-z][\w./-]*=(\d+\.?\d*|\.\d+)([mkMGTPE]|[KMGTPE]i)?$/, "must be NAME=QUANTITY, such as memory=1Gi"),
  )
  .default([]);

const pairsOf = (entries: string[]): [string, string][] =>
  entries.map((entry) => entry.split(/=(.*)/, 2) as [string, string]);

const options = z
  .object({
    flow: z
      .enum(["approve-first", "plan-first"])
      .default("approve-first")
      .describe("With plan-first, a claim's code runs before anyone has approved it."),
    runner: z
      .enum(["local", "job"])
      .optional()
      .describe("Required by run. With local, a repository's code has the operator's rights."),
    runnerImage: z
      .array(z.string().regex(/^[^=\s]+=\S+$/, "must be VERSION=IMAGE"))
      .default([])
      .describe("VERSION=IMAGE: the job runner's image for a spec.version."),
    runnerPullSecret: z
      .array(
        z.string().regex(/^([a-z0-9][-a-z0-9]{0,62}\/)?[a-z0-9][-a-z0-9.]{0,180}$/, "must be NAME or NAMESPACE/NAME"),
      )
      .default([])
      .describe("A pull secret for the job runner: NAME in each state namespace, or NAMESPACE/NAME to copy there."),
    runnerRequest: quantities.describe(
      "NAME=QUANTITY: what a Job's Pod requests, in place of cpu=250m or memory=512Mi.",
    ),
    runnerLimit: quantities.describe("NAME=QUANTITY: a limit for a Job's Pod."),
    binary: z.string().optional().describe("The program to run, in place of tofu or else terraform."),
    passEnv: z.array(z.string()).default([]).describe("An environment variable that the local runner hands on."),
    maxRuns: z.int().min(1).default(8).describe("How many steps the local runner runs at once."),
    maxApplies: z.int().min(1).max(500).optional().describe("How many claims apply at once. The others are Queued."),
    stepTimeoutSeconds: z.int().min(1).max(86_400).default(3600).describe("How long one step may take."),
    gitCaFile: z.string().optional().describe("The certificate authorities that Git trusts, in place of the system's."),
    stateNamespacePrefix: z
      .string()
      .regex(/^[a-z][a-z0-9-]{0,18}-$/, "must be up to 20 small letters, digits and hyphens, and end in a hyphen")
      .default("tfstate-")
      .describe("With a tenant's namespace, it names where state, plans and Jobs are kept."),
  })
  .refine(({ runner, runnerImage }) => runner !== "job" || runnerImage.length > 0, {
    path: ["runnerImage"],
    message: "the job runner needs at least one",
  });

/** The `terraform` operator: its flags, and the controller that they configure. */
export default defineOperator({
  options,
  async controllers({ options: given, connection, offline }) {
    if (!given.runner && !offline) throw new Error(NO_RUNNER);
    const pods = {
      pullSecrets: given.runnerPullSecret,
      requests: Object.fromEntries(pairsOf(given.runnerRequest)),
      limits: Object.fromEntries(pairsOf(given.runnerLimit)),
    };
    const gitCa =
      given.gitCaFile &&
      (await readFile(given.gitCaFile, "utf8").catch((error: unknown) =>
        Promise.reject(new Error(`--git-ca-file: ${messageOf(error)}`)),
      ));
    return [
      createClaimController(given.flow, {
        runner:
          given.runner === "job"
            ? new JobRunner(new Map(pairsOf(given.runnerImage)), pods)
            : new LocalRunner(connection, given),
        namespacePrefix: given.stateNamespacePrefix,
        timeout: given.stepTimeoutSeconds * 1000,
        maxApplies: given.maxApplies,
        binary: given.binary,
        gitCa,
      }),
    ];
  },
  // The image of the Dockerfile's `terraform` target is both the operator and the runner for spec.version 1.11.
  deployed: ({ image }) => ({ runner: "job" as const, runnerImage: [`1.11=${image}`] }),
  dev: async (context) => ({
    ...(await (await import("./dev.ts")).dev(context)),
    // Under `dev` a Job succeeds without running its step.
    flags: context.options.runner ? [] : ["--runner=local"],
  }),
});
