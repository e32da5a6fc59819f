import { Secret } from "kubactor";
import type { Simulation } from "kubactor/testing";
import { expect } from "vitest";
import type { ClaimContext } from "../../../machines/terraform/context.ts";
import { createClaimController } from "../../../machines/terraform/controller.ts";
import { TFApplyClaim } from "../../../machines/terraform/resource.ts";
import type { Runner } from "../../../machines/terraform/runners/runner.ts";
import { encode, hashPlan, type StepName, secretNames } from "../../../machines/terraform/step/protocol.ts";

export type Flow = "approve-first" | "plan-first";

/** What a claim's code manages, and the runs that outlive the operator. Only `exists` is part of the end state. */
export class Infrastructure {
  exists = false;
  readonly #runs = new Map<string, { step: StepName; done: boolean }>();

  get runs() {
    return this.#runs;
  }
}

/** A runner whose steps end when they are first looked at. It leaves in the Secrets what the step program would. */
function runnerOn(infrastructure: Infrastructure): Runner {
  return {
    explainMissingVersion: () => undefined,
    hasCapacity: () => true,
    async start({ request }) {
      if (!infrastructure.runs.has(request.name)) {
        infrastructure.runs.set(request.name, { step: request.step, done: false });
      }
    },
    async liveness({ namespace, request }, kube) {
      const run = infrastructure.runs.get(request.name);
      if (!run) return "absent";
      if (!run.done && request.step === "apply") infrastructure.exists = true;
      if (!run.done && request.step === "destroy") infrastructure.exists = false;
      run.done = true;

      const names = secretNames(request.key);
      const plan = request.step === "plan" ? { plan: btoa("plan"), inputs: encode(request.inputs) } : undefined;
      if (plan) await kube.unowned.apply(Secret, { metadata: { name: names.plan, namespace }, data: plan });
      const result = { log: request.step, commit: "c0ffee", counts: { added: 1 }, planHash: plan && hashPlan(plan) };
      const data = { holder: encode({ host: "runner" }), result: encode(result) };
      await kube.patch(Secret, names.run, { data }, namespace);
      return { ended: "It has finished." };
    },
    stop: async () => {},
  };
}

/** The real tasks, made once: each run brings its own infrastructure. */
export function operatorFor(flow: Flow, maxApplies?: number) {
  let current = { rights: [] } as unknown as Runner;
  const runner = new Proxy({} as Runner, { get: (_, member: keyof Runner) => current[member] });
  const controller = createClaimController(flow, {
    runner,
    namespacePrefix: "tfstate-",
    timeout: 3_600_000,
    maxApplies,
  });
  return ({ outside }: { outside: Infrastructure }) => {
    current = runnerOn(outside);
    return controller;
  };
}

/** Tasks that do to the infrastructure what the real ones would, and keep what those keep in Secrets. */
export function replaceTasks(cluster: Simulation, infrastructure: Infrastructure) {
  let mayOwn = false;
  const applied = { url: "url", commit: "c0ffee" };
  const run = (step: StepName, runId: string) => {
    if (!infrastructure.runs.has(runId) && step !== "plan") infrastructure.exists = step === "apply";
    infrastructure.runs.set(runId, { step, done: true });
  };
  const tasks: Record<string, (runId: string) => ClaimContext | void> = {
    adopt: () => (mayOwn ? { mayOwn, applied } : {}),
    initialize() {},
    plan: (runId) => (run("plan", runId), { plan: { hash: "1", commit: "c0ffee", resource: { added: 1 } } }),
    verifyPlan: () => ({ mayOwn: (mayOwn = true), applied }),
    apply: (runId) => run("apply", runId),
    destroy: (runId) => void (run("destroy", runId), (mayOwn = false)),
    check() {},
    forget() {},
  };
  for (const [name, task] of Object.entries(tasks)) {
    cluster.replace(TFApplyClaim, name, ({ runId }) => ({ outcome: "succeeded", updates: task(runId) ?? {} }));
  }
}

/** The people around a claim. They do whatever its phase waits for, and so repeat what lost status has undone. */
export function peopleOf(cluster: Simulation, infrastructure: Infrastructure, flow: Flow) {
  const commands = {
    Awaiting: "Approve",
    Approved: "Plan",
    Planned: flow === "plan-first" ? "Approve" : "Apply",
  } as const;
  const asked = { apply: 0, destroy: 0 };
  const count = (step: StepName) => [...infrastructure.runs.values()].filter((run) => run.step === step).length;
  cluster.invariant(
    "nothing is applied or destroyed more often than asked",
    () => count("apply") <= asked.apply && count("destroy") <= asked.destroy,
  );
  cluster.invariant(
    "infrastructure is never orphaned",
    ({ get }) => !infrastructure.exists || !!get(TFApplyClaim, "claim"),
  );

  const resting = async () => {
    const phases = ["Applied", "Destroyed", ...Object.keys(commands)];
    const { status } = await cluster.until(TFApplyClaim, "claim", (claim) =>
      phases.includes(claim.status?.phase ?? ""),
    );
    return status?.phase as keyof typeof commands | "Applied" | "Destroyed";
  };
  return {
    async apply() {
      await cluster.create(TFApplyClaim, {
        metadata: { name: "claim" },
        spec: { type: "public", url: "https://example.com/code.git", version: "1" },
      });
      for (let phase = await resting(), turn = 0; phase !== "Applied"; phase = await resting()) {
        expect(turn++).toBeLessThan(20);
        if (phase === "Planned") asked.apply++;
        await cluster.send(TFApplyClaim, "claim", commands[phase as "Planned"]);
      }
      expect(infrastructure.exists).toBe(true);
    },
    async destroyAndDelete() {
      const isProtected = async () =>
        (await cluster.get(TFApplyClaim, "claim"))?.status?.conditions?.some(({ type }) => type === "Protected");
      do {
        expect(asked.destroy++).toBeLessThan(5);
        await cluster.edit(TFApplyClaim, "claim", { spec: { destroy: true } });
        await resting();
      } while (await isProtected());
      expect(infrastructure.exists).toBe(false);
      await cluster.delete(TFApplyClaim, "claim");
      await cluster.untilGone(TFApplyClaim, "claim");
    },
  };
}
