import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gunzipSync } from "node:zlib";
import { Secret } from "kubactor";
import { expect, inject, onTestFinished } from "vitest";
import { TFApplyClaim } from "../../../machines/terraform/resource.ts";
import { StateStore } from "../../../machines/terraform/tasks/state-store.ts";
import { runCli, startCli } from "../cli.ts";
import { startGitServer } from "./git-server.ts";
import { runJobPods } from "./job-pods.ts";
import { createWorld } from "../world.ts";

export { TFApplyClaim };

const STEP = { timeout: 80_000, interval: 200 };
let installed = false;

interface Options {
  runner?: "local" | "job";
  flags?: string[];
  git?: Parameters<typeof startGitServer>[1];
  env?: NodeJS.ProcessEnv;
}

/** A tenant, a Git server, and the terraform operator as a real process. Its claim is named `claim` unless said otherwise. */
export async function createClaimWorld({ runner = "local", flags = [], git: gitOptions, env }: Options = {}) {
  const world = await createWorld();
  if (!installed) {
    writeFileSync(join(world.folder, "crds.yaml"), (await runCli(["crds", "terraform"])).stdout);
    await world.kubectl("apply", "--server-side", "-f", join(world.folder, "crds.yaml"));
    await world.established("tfapplyclaims.claim.tmax.io");
    installed = true;
  }
  const git = await startGitServer(world.folder, gitOptions);
  const stateStore = (name = "claim") =>
    new StateStore({ metadata: { name, namespace: world.namespace } } as any, undefined as any, "tfstate-");
  const node = runner === "job" ? await runJobPods(world, stateStore().namespace) : undefined;
  const file = (name: string) => join(world.folder, name);
  // As long as it is on macOS.
  const temporary = file("tmp").padEnd(48, "-");
  mkdirSync(temporary);

  /** The folders of the local runner: one for each run, and one in which the steps of a claim work. */
  const localFolders = () =>
    readdirSync(temporary)
      .filter((name) => name.startsWith("kubactor-terraform"))
      .flatMap((root) => readdirSync(join(temporary, root)).map((run) => join(temporary, root, run)));
  const localRuns = () => localFolders().filter((folder) => !basename(folder).startsWith("work-"));
  /** Kills each running step with all that it started, as the end of its container would. */
  const killSteps = () => {
    node?.killAll();
    for (const run of localRuns()) {
      try {
        process.kill(-Number(readFileSync(join(run, "pid"), "utf8")), "SIGKILL");
      } catch {
        // It has ended by itself.
      }
    }
  };
  onTestFinished(killSteps);

  const access = { KUBECONFIG: world.cluster.kubeconfig };
  const spawn = (...more: string[]) =>
    startCli(
      [
        "run",
        "terraform",
        "-n",
        world.namespace,
        ...(node ? ["--runner", "job", "--runner-image", "1.11=example.com/runner:1.11"] : ["--runner", "local"]),
        ...flags,
        ...more,
      ],
      { ...access, PATH: inject("path"), TMPDIR: temporary, ...env },
    );

  async function until(status: object, name = "claim") {
    let claim: any;
    await expect
      .poll(async () => (claim = await world.get(TFApplyClaim, name))?.status, STEP)
      .toMatchObject(status)
      .catch((error) =>
        Promise.reject(Object.assign(error, { message: `${error.message}\n${claim?.status?.message}` })),
      );
    return claim.status;
  }

  /** Writes `status.action`, and returns the outcome. */
  async function act(action: string, name = "claim", rest: object = {}) {
    await world.patchStatus(TFApplyClaim, name, { action, ...rest });
    let status: any;
    await expect.poll(async () => (status = (await world.get(TFApplyClaim, name)).status).action).toBeUndefined();
    return status.machine.lastCommand;
  }

  const claims = {
    ...world,
    git,
    node,
    spawn,
    killSteps,
    localRuns,
    localFolders,
    stateStore,
    act,
    untilStatus: until,
    reaches: (phase: string, name?: string) => until({ phase }, name),
    cli: (...args: string[]) => runCli([...args, "-n", world.namespace], access),
    claim: (spec: object = {}, name = "claim", rest: object = {}) =>
      world.create(TFApplyClaim, name, { spec: { type: "public", url: git.url, version: "1.11", ...spec }, ...rest }),
    edit: (spec: object, name = "claim") => world.patch(TFApplyClaim, name, { spec }),
    /** Gives each action in turn, and waits for its phase. */
    async drive(steps: Record<string, string>, name = "claim") {
      let status: any;
      for (const [action, phase] of Object.entries(steps)) {
        expect(await act(action, name)).toMatchObject({ outcome: "accepted" });
        status = await until({ phase }, name);
      }
      return status;
    },
    /** Gives an action that must end in Error with these words, and returns the status. */
    async fails(action: string, words: string | RegExp, name = "claim") {
      expect(await act(action, name)).toMatchObject({ outcome: "accepted" });
      const message = typeof words === "string" ? expect.stringContaining(words) : expect.stringMatching(words);
      return until({ phase: "Error", message }, name);
    },
    /** The values of a Secret in the claim's namespace. */
    async values(name: string) {
      const data: Record<string, string> | undefined = (await world.get(Secret, name))?.data;
      return data && Object.fromEntries(Object.entries(data).map(([key, value]) => [key, atob(value)]));
    },
    secret: (which: keyof StateStore["names"], name?: string) =>
      world.get(Secret, stateStore(name).names[which], stateStore().namespace),
    /** The names of the resources in the stored state. */
    async owned(name?: string) {
      const packed = (await claims.secret("state", name))?.data.tfstate;
      return packed
        ? JSON.parse(gunzipSync(Buffer.from(packed, "base64")).toString()).resources.map((one: any) => one.name)
        : [];
    },

    /** A resource that notes in the journal when it is made and destroyed, and then waits while the test has it blocked. */
    thing: (name: string, { after = "", andRun = "true" } = {}) => {
      const step = (what: string) =>
        `echo ${what} ${name} >> ${file("journal")}; while [ -e ${file(`block-${what}-${name}`)} ]; do sleep 0.05; done`;
      return `resource "terraform_data" "${name}" {
        depends_on = [${after && `terraform_data.${after}`}]
        provisioner "local-exec" { command = "${step("make")}; ${andRun}" }
        provisioner "local-exec" {
          when    = destroy
          command = "${step("unmake")}"
        }
      }\n`;
    },
    journal: () => (existsSync(file("journal")) ? readFileSync(file("journal"), "utf8").trim().split("\n") : []),
    untilJournal: (entry: string) => expect.poll(claims.journal, STEP).toContain(entry),
    /** Returns the function that unblocks it. */
    block(what: "make" | "unmake", name: string) {
      writeFileSync(file(`block-${what}-${name}`), "");
      return () => rmSync(file(`block-${what}-${name}`));
    },
  };
  return claims;
}

export type ClaimWorld = Awaited<ReturnType<typeof createClaimWorld>>;

export const PLAN_FIRST = ["--flow", "plan-first"];

/** Starts a plan-first operator, and brings a claim for this code to Applied. */
export async function applied(world: ClaimWorld, code: string, spec: object = {}) {
  const commit = world.git.push({ "main.tf": code });
  const operator = world.spawn(...PLAN_FIRST);
  await world.claim(spec);
  await world.reaches("Planned");
  return { commit, operator, status: await world.drive({ Approve: "Applied" }) };
}
