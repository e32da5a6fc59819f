import { readFile } from "node:fs/promises";
import { defineOperator, messageOf } from "kubactor";
import { z } from "zod";
import { claimController } from "./controller.ts";
import { JobRunner } from "./runners/job.ts";
import { LocalRunner } from "./runners/local.ts";

const options = z
  .object({
    flow: z
      .enum(["approve-first", "plan-first"])
      .default("approve-first")
      .describe("With plan-first, a claim's code runs before anyone has approved it."),
    runner: z
      .enum(["local", "job"])
      .default("local")
      .describe("With local, a repository's code has the operator's rights."),
    runnerImage: z
      .array(z.string().regex(/^[^=\s]+=\S+$/, "must be VERSION=IMAGE"))
      .default([])
      .describe("VERSION=IMAGE: the job runner's image for a spec.version."),
    binary: z.string().optional().describe("The program to run, in place of tofu or else terraform."),
    passEnv: z.array(z.string()).default([]).describe("An environment variable that the local runner hands on."),
    maxRuns: z.int().min(1).default(8).describe("How many steps the local runner runs at once."),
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

export default defineOperator({
  options,
  async controllers({ options: given, connection }) {
    const images = new Map(given.runnerImage.map((entry) => entry.split(/=(.*)/, 2) as [string, string]));
    const gitCa =
      given.gitCaFile &&
      (await readFile(given.gitCaFile, "utf8").catch((error: unknown) =>
        Promise.reject(new Error(`--git-ca-file: ${messageOf(error)}`)),
      ));
    return [
      claimController(given.flow, {
        runner: given.runner === "job" ? new JobRunner(images) : new LocalRunner(connection, given),
        namespacePrefix: given.stateNamespacePrefix,
        timeout: given.stepTimeoutSeconds * 1000,
        binary: given.binary,
        gitCa,
      }),
    ];
  },
  // The Dockerfile's `terraform` target is both the operator and the runner of this version.
  deployed: ({ image }) => ({ runner: "job" as const, runnerImage: [`1.11=${image}`] }),
  dev: async (context) => (await import("./dev.ts")).dev(context),
});
