import { simulate } from "kubactor/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { failed, succeeded } from "../../machines/terraform/context.ts";
import terraform from "../../machines/terraform/index.ts";
import { TFApplyClaim } from "../../machines/terraform/resource.ts";
import { listLeafPaths } from "../../src/core/chart/state-nodes.ts";
import { parseOutline } from "../../src/core/outline/format.ts";
import { judgeAcceptance, indexOutline } from "../../src/core/outline/tree.ts";
import { runCli } from "../support/cli.ts";

type Flow = "approve-first" | "plan-first";
const COMMANDS = ["Approve", "Reject", "Plan", "Apply"] as const;
const SPEC = { type: "public", url: "https://example.com/code.git", version: "1" } as const;

/** A claim whose steps end at once. With `status`, it begins with that. */
async function startClaim(flow: Flow, status?: object) {
  const cluster = await simulate(terraform, { options: { flow, runner: "local" } });
  onTestFinished(() => cluster.stop());
  const failing = new Set<string>();
  const updates = {
    adopt: { mayOwn: status !== undefined },
    ...(flow === "approve-first" && { initialize: {} }),
    plan: { plan: { hash: "1", commit: "c0ffee", resource: {} } },
    verifyPlan: { mayOwn: true },
    apply: {},
    destroy: {},
  };
  for (const [task, found] of Object.entries(updates)) {
    cluster.replace(TFApplyClaim, task, () => (failing.has(task) ? failed("Failed", "It failed.") : succeeded(found)));
  }
  await cluster.restart(async () => {
    await cluster.create(TFApplyClaim, { metadata: { name: "claim" }, spec: SPEC });
    if (status) await cluster.edit(TFApplyClaim, "claim", { status });
  });
  const read = async () => (await cluster.get(TFApplyClaim, "claim")) as any;
  return {
    cluster,
    read,
    state: async () => listLeafPaths((await read()).status.machine.state)[0]!,
    /** Each move is a command, `destroy`, `delete`, or `!task` to have a task fail from then on. */
    async play(moves: string[]) {
      for (const move of moves) {
        if (move.startsWith("!")) failing.add(move.slice(1));
        else if (move === "destroy") await cluster.edit(TFApplyClaim, "claim", { spec: { destroy: true } });
        else if (move === "delete") await cluster.delete(TFApplyClaim, "claim");
        else expect(await cluster.send(TFApplyClaim, "claim", move as "Plan")).toMatchObject({ outcome: "accepted" });
      }
    },
  };
}

const chartOf = async (flow: Flow) =>
  parseOutline((await runCli(["diagram", "terraform", "--flow", flow, "--format", "json"])).stdout);

/** For each resting state: the moves that lead there, and the commands that it accepts. `adopted` comes first or not at all. */
const RESTING: Record<Flow, Record<string, [moves: string, accepts: string]>> = {
  "approve-first": {
    "Open.Awaiting": ["", "Approve Reject"],
    "Open.Approved": ["Approve", "Reject Plan Apply"],
    "Open.Planned": ["Approve Plan", "Reject Plan Apply"],
    "Applied.Resting": ["Approve Plan Apply", "Plan Apply"],
    "Adopted.Resting": ["adopted", "Approve"],
    "Open.Error": ["Approve Plan Apply !destroy destroy", "Approve Reject Plan Apply"],
    "Open.UnapprovedError": ["adopted !destroy destroy", "Approve Reject"],
    "Open.Rejected": ["Approve Reject", "Approve Reject"],
    "Open.Destroyed": ["Approve Plan Apply destroy", "Approve Reject"],
    Protected: ["Approve Plan !apply Apply delete", ""],
  },
  "plan-first": {
    "Open.Planned": ["", "Approve Reject Plan Apply"],
    "Applied.Resting": ["Approve", "Approve Plan Apply"],
    "Adopted.Resting": ["adopted", "Approve Plan Apply"],
    "Open.Error": ["adopted !destroy destroy", "Approve Reject Plan Apply"],
    "Open.Rejected": ["Reject", "Approve Reject Plan Apply"],
    "Open.Destroyed": ["Approve destroy", "Approve Reject Plan Apply"],
  },
};

describe.for(["approve-first", "plan-first"] as const)("the %s chart", (flow) => {
  test("offers in each state exactly the commands that are then accepted, and describes each state", async () => {
    const outline = await chartOf(flow);
    expect(outline.states.filter(({ path, description }) => path && !description)).toEqual([]);
    for (const [state, [script, accepts]] of Object.entries(RESTING[flow])) {
      const moves = script.split(" ").filter((move) => move && move !== "adopted");
      const accepted: string[] = [];
      for (const command of COMMANDS) {
        const claim = await startClaim(flow, script.startsWith("adopted") ? { phase: "Applied" } : undefined);
        await claim.play(moves);
        expect(await claim.state()).toBe(state);
        const { outcome } = await claim.cluster.send(TFApplyClaim, "claim", command as "Plan");
        if (outcome === "accepted") accepted.push(command);
      }
      const offered = COMMANDS.filter((command) => judgeAcceptance(indexOutline(outline), [state], command).takes);
      expect([state, offered.join(" "), accepted.join(" ")]).toEqual([state, accepts, accepts]);
    }
  });
});

test("the arrows of the approve-first chart lead from Awaiting to Applied, and the other chart has none of its states", async () => {
  const { states } = await chartOf("approve-first");
  const next = (from: string, name: string) =>
    states.find(({ path }) => path === from)?.transitions?.find((one) => one.name === name)?.targets?.[0];
  expect([next("Open.Awaiting", "Approve"), next("Open.Approved", "Plan"), next("Open.Planned", "Apply")]).toEqual([
    "Open.Initializing",
    "Open.Planning",
    "Applying",
  ]);
  expect(JSON.stringify(await chartOf("plan-first"))).not.toMatch(
    /Initializing|Open\.Approved|Unapproved|\bapproved\b"/,
  );
});

test("a claim that the approve-first flow left in a state of its own goes on in the plan-first flow", async () => {
  const first = await startClaim("approve-first");
  await first.play(["Approve"]);
  const { status } = await first.read();
  expect(status.phase).toBe("Approved");
  expect(await (await startClaim("plan-first", status)).state()).toBe("Open.Planned");
});

test.for([
  { path: "envs/prod" },
  { branch: "v1" },
  { varFiles: ["prod.tfvars"] },
  { workspace: "prod" },
  { submodules: false },
  { backendConfig: { key: "prod" } },
  { backendConfigFiles: ["prod.tfbackend"] },
  { backendConfigSecrets: [] },
  { outputsSecret: "outputs" },
])("a change to %j voids approval and plan", async (spec) => {
  const claim = await startClaim("approve-first");
  await claim.play(["Approve", "Plan"]);
  await claim.cluster.edit(TFApplyClaim, "claim", { spec });
  expect([await claim.state(), (await claim.read()).status.plan]).toEqual(["Open.Awaiting", undefined]);
});
