import { readFileSync } from "node:fs";
import { again, Lease } from "kubactor";
import { simulate } from "kubactor/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { succeeded } from "../../machines/terraform/context.ts";
import { createClaimController } from "../../machines/terraform/controller.ts";
import { TFApplyClaim } from "../../machines/terraform/resource.ts";
import type { Runner } from "../../machines/terraform/runners/runner.ts";
import { ROOT } from "../support/cli.ts";

const HOUR = 3_600_000;
const SPEC = { type: "public", url: "https://example.com/code.git", version: "1" } as const;
const NIGHT = { applyWindow: { cron: "0 3 * * *", duration: "1h", timeZone: "Europe/Berlin" } };

/** An operator whose steps end at once, except that an apply lasts until `finish`. `flags` count from its next start. */
async function startClaims(maxApplies?: number) {
  const flags = { maxApplies };
  const runner = { rights: [] } as unknown as Runner;
  const cluster = await simulate(() =>
    createClaimController("approve-first", { runner, namespacePrefix: "tfstate-", timeout: HOUR, ...flags }),
  );
  onTestFinished(() => cluster.stop());
  const plan = { hash: "1", commit: "c0ffee", resource: {} };
  const quick = { adopt: {}, check: {}, initialize: {}, plan: { plan }, verifyPlan: { mayOwn: true }, destroy: {} };
  for (const [task, updates] of Object.entries(quick)) cluster.replace(TFApplyClaim, task, () => succeeded(updates));
  /** The claim of each apply, by its runId. */
  const runs = new Map<string, string>();
  const finished = new Set<string>();
  cluster.replace(TFApplyClaim, "apply", ({ resource: { metadata }, runId }) => {
    runs.set(runId, metadata.name);
    return finished.has(metadata.name) ? succeeded() : again(60_000);
  });
  const read = async (name: string) => (await cluster.get(TFApplyClaim, name))!.status!;
  return {
    cluster,
    flags,
    runs,
    read,
    phases: async () => (await cluster.list(TFApplyClaim)).map(({ status }) => status?.phase).join(" "),
    message: async (name: string) => (await read(name)).conditions!.find(({ type }) => type === "Ready")!.message,
    apply: async (name: string, spec: object = {}) => {
      await cluster.create(TFApplyClaim, { metadata: { name }, spec: { ...SPEC, ...spec } });
      for (const command of ["Approve", "Plan", "Apply"]) {
        expect(await cluster.send(TFApplyClaim, name, command as "Plan")).toEqual({ outcome: "accepted" });
      }
      await cluster.advance(1000);
    },
    finish: async (name: string) => {
      finished.add(name);
      await cluster.advance(60_000);
    },
  };
}

test("with no window and no limit, an apply writes only its two steps and its result, and there is no Lease", async () => {
  const { cluster, apply, finish, phases } = await startClaims();
  await apply("a");
  await finish("a");
  const written = [...cluster.trace().matchAll(/ write tfapplyclaims\/a\/status \((.*)\)/g)].map(([, state]) => state);
  expect(written.slice(written.lastIndexOf("Open.Planned") + 1)).toEqual([
    "Applying.Verifying",
    "Applying.Running",
    "Applied.Resting",
  ]);
  expect([await phases(), await cluster.list(Lease)]).toEqual(["Applied", []]);
});

describe.for([undefined, 1])("with the limit %s", (limit) => {
  test("an apply begins when its window opens, and goes on after that has shut", async () => {
    const { cluster, apply, finish, phases, message, runs } = await startClaims(limit);
    await apply("a", NIGHT);
    expect(await message("a")).toContain("opens at 2030-01-01T02:00:00Z");
    await cluster.advance(2 * HOUR - 2000);
    await cluster.crash();
    expect([await phases(), runs.size]).toEqual(["Queued", 0]);
    await cluster.advance(1000);
    expect([await phases(), runs.size]).toEqual(["Applying", 1]);
    await cluster.advance(2 * HOUR);
    await cluster.crash();
    await finish("a");
    expect([await phases(), runs.size, (await cluster.list(Lease)).length]).toEqual(["Applied", 1, limit ?? 0]);
  });

  test("removing the window keeps the plan, and applies it at once", async () => {
    const { cluster, apply, phases } = await startClaims(limit);
    await apply("a", NIGHT);
    await cluster.edit(TFApplyClaim, "a", { spec: { applyWindow: null } });
    expect(await phases()).toBe("Applying");
  });

  test("a queued plan can be withdrawn in every way, and is then not applied", async () => {
    const { cluster, apply, phases, runs } = await startClaims(limit);
    for (const name of ["a", "b", "c", "d", "e"]) await apply(name, NIGHT);
    expect(await cluster.send(TFApplyClaim, "a", "Apply")).toMatchObject({ reason: expect.stringContaining("queued") });
    await cluster.send(TFApplyClaim, "a", "Reject");
    await cluster.send(TFApplyClaim, "b", "Plan");
    await cluster.edit(TFApplyClaim, "c", { spec: { branch: "other" } });
    await cluster.edit(TFApplyClaim, "d", { spec: { destroy: true } });
    await cluster.delete(TFApplyClaim, "e");
    await cluster.advance(24 * HOUR);
    expect([await phases(), runs.size]).toEqual(["Rejected Planned Awaiting Planned", 0]);
  });

  test("an edit that is made while the operator is down voids the plan, though the window has opened", async () => {
    const { cluster, apply, phases, runs } = await startClaims(limit);
    await apply("a", NIGHT);
    await cluster.crash(async () => {
      await cluster.edit(TFApplyClaim, "a", { spec: { branch: "other" } });
      await cluster.advance(2 * HOUR);
    });
    expect([await phases(), runs.size]).toEqual(["Awaiting", 0]);
  });
});

test("a window that is not valid is named, and nothing is applied", async () => {
  const { cluster, apply, message, runs } = await startClaims();
  await apply("a", NIGHT);
  const edit = () => cluster.edit(TFApplyClaim, "a", { spec: { applyWindow: { cron: "nightly" } } });
  await expect(edit()).rejects.toThrow('spec.applyWindow.cron: "nightly" is not a cron schedule');
  await cluster.restart(edit);
  expect([await message("a"), runs.size]).toEqual([expect.stringContaining('"nightly" is not a cron schedule'), 0]);
});

test("claims apply in turn, a run keeps its permit over a crash, and a destroy does not wait", async () => {
  const { cluster, apply, finish, phases, message, runs } = await startClaims(2);
  for (const name of ["a", "b", "c", "d"]) await apply(name);
  await cluster.crash();
  expect(await phases()).toBe("Applying Applying Queued Queued");
  expect(await message("d")).toMatch(/2 may hold it at once.*number 2 .*default\/a, .*default\/b/);
  await finish("b");
  await cluster.edit(TFApplyClaim, "b", { spec: { destroy: true, ...NIGHT } });
  expect([await phases(), [...runs.values()]]).toEqual(["Applying Destroyed Applying Queued", ["a", "b", "c"]]);
});

test("a limit can be added and removed while claims apply and wait", async () => {
  const { cluster, flags, apply, finish, phases, runs } = await startClaims();
  await apply("a", NIGHT);
  await cluster.advance(4 * HOUR);
  flags.maxApplies = 1;
  await cluster.restart();
  await cluster.advance(1000);
  for (const name of ["b", "c"]) await apply(name);
  expect(await phases()).toBe("Applying Queued Queued");
  await finish("a");
  expect(await phases()).toBe("Applied Applying Queued");
  flags.maxApplies = undefined;
  await cluster.restart();
  expect([await phases(), [...runs.values()]]).toEqual(["Applied Applying Applying", ["a", "b", "c"]]);
});

test.for([undefined, 1])(
  "with the limit %s, an apply that release 0.1 began goes on as the same run",
  async (limit) => {
    const { cluster, finish, read, runs } = await startClaims(limit);
    const { spec, status } = readFileSync(`${ROOT}compatibility/checkpoints/0.1/terraform.jsonl`, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))
      .find((claim) => claim.status.machine.state.Applying === "Running");
    await cluster.crash(async () => {
      await cluster.create(TFApplyClaim, { metadata: { name: "a" }, spec });
      const { metadata } = (await cluster.get(TFApplyClaim, "a"))!;
      await cluster.edit(TFApplyClaim, "a", {
        status: { ...status, machine: { ...status.machine, uid: metadata.uid } },
      });
    });
    await finish("a");
    expect((await read("a")).phase).toBe("Applied");
    expect([...runs.keys()]).toEqual([status.machine.tasks["Applying.Running/apply"].runId]);
  },
);
