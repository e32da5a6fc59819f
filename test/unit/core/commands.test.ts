import { describe, expect, it } from "vitest";
import { assign } from "xstate";
import { type StepHarness, boom, CHANGED, chart, DEPENDENTS, note, started } from "./harness.ts";

const machine = chart({
  Idle: {
    on: {
      Go: "Going",
      Set: { guard: ({ event }: any) => event.data > 0, actions: assign({ value: ({ event }: any) => event.data }) },
      [CHANGED]: { actions: note("changed") },
      [DEPENDENTS]: "Checking",
    },
  },
  Checking: { tags: "idempotent", invoke: { src: "work", onDone: "Idle" } },
  Going: { tags: "idempotent", invoke: { src: "work", onDone: "Idle" } },
});

describe("a command", () => {
  it("is cleared by the step that stores its transition, even into an idempotent state", () => {
    const harness = started(machine);
    expect(harness.send("Go", { id: "a" })).toMatchObject({ result: "changed", clearsCommand: true });
    expect(harness.status.machine).toMatchObject({
      state: "Going",
      lastCommand: { id: "a", type: "Go", outcome: "accepted" },
    });
  });

  it("hands its data to the machine", () => {
    const harness = started(machine);
    harness.send("Set", { data: 7, ifGeneration: 1 });
    expect(harness.context).toEqual({ value: 7 });
  });

  it("is only cleared if it repeats the last one, even after a restart", () => {
    const harness = started(machine);
    harness.send("Set", { id: "a", data: 1 });
    const repeat = harness.restart().send("Set", { id: "a", data: 2 });
    expect([repeat.clearsCommand, repeat.effects, harness.context]).toEqual([true, [], { value: 1 }]);
  });

  it("waits while the machine passes through idempotent states", () => {
    const harness = started(machine);
    harness.changeDependent();
    expect(harness.send("Go")).toMatchObject({ result: "deferred", clearsCommand: false });
    expect([harness.finish().clearsCommand, harness.state]).toEqual([true, "Going"]);
  });

  it("is decided before the next write is deferred", () => {
    const harness = started(machine);
    harness.changeDependent();
    harness.post("Go").changeDependent();
    harness.finish();
    expect(harness.state).toBe("Going");
  });

  it("is left for the next process during a shutdown", () => {
    const harness = started(machine).post("Go");
    expect(harness.step({ suspended: "stopping" })).toMatchObject({ result: "unchanged", clearsCommand: false });
  });

  it("may be taken by a wildcard", () => {
    const harness = started(chart({ Idle: { on: { "*": "Next" } }, Next: {} }));
    harness.send("Stop");
    expect(harness.state).toBe("Next");
  });

  it("may arrive with a change if it names the generation", () => {
    const harness = started(machine);
    harness.edit().send("Go", { ifGeneration: 2 });
    expect([harness.state, harness.context.notes]).toEqual(["Going", ["changed"]]);
  });

  it("may come from a field of the controller's choice", () => {
    const commands = { read: (resource: any) => (resource.status.go ? { type: "Go" } : undefined), clear: () => ({}) };
    const harness = started(machine, { commands });
    harness.status.go = true;
    expect([harness.step().clearsCommand, harness.state]).toEqual([true, "Going"]);
  });
});

describe("a command is refused, cleared and answered with the reason", () => {
  it.each<[string, (harness: StepHarness) => unknown, string]>([
    ["if it is not declared", (harness) => harness.post("Launch"), "no such command. The commands are: Go, Stop, Set."],
    ["if it poses as a held event", (harness) => harness.post(DEPENDENTS), "no such command"],
    ["if it is named after a member of Object", (harness) => harness.post("constructor"), "no such command"],
    ["if it is no object", (harness) => (harness.status.command = "Go"), "command: Invalid input"],
    ["if it has no type", (harness) => (harness.status.command = { id: "a" }), "command.type"],
    ["if its id is too long", (harness) => harness.post("Go", { id: "x".repeat(129) }), "command.id"],
    ["if its data is wrong", (harness) => harness.post("Set", { data: "7" }), "data: Invalid input"],
    ["if it has data that it should not", (harness) => harness.post("Go", { data: 1 }), "data: Invalid input"],
    [
      "if it is for another generation",
      (harness) => harness.post("Go", { ifGeneration: 5 }),
      "generation 5, and the resource is at 1",
    ],
    ["if it arrives with a change", (harness) => harness.edit().post("Go"), "changed as the command arrived"],
    [
      "if both arrived while no process ran",
      (harness) => harness.edit().post("Go").restart(),
      "changed as the command arrived",
    ],
    ["if the state has no handler", (harness) => harness.post("Stop"), "Idle does not accept Stop."],
    [
      "if its guard fails",
      (harness) => harness.post("Set", { data: 0 }),
      "Idle does not accept Set now: a guard or an inner state blocks it.",
    ],
    ["if the resource is paused", (harness) => harness.pause().post("Go"), "The resource is paused."],
    [
      "if the resource is stalled",
      (harness) => harness.edit({ size: "" }).post("Go", { ifGeneration: 2 }),
      "is stalled: spec.size",
    ],
  ])("%s", (_, arrange, reason) => {
    const harness = started(machine);
    arrange(harness);
    expect(harness.step()).toMatchObject({ result: "changed", clearsCommand: true });
    expect(harness.restart().checkpoint).toMatchObject({
      state: "Idle",
      lastCommand: { outcome: "refused", reason: expect.stringContaining(reason) },
    });
  });

  it("if {} shields the state from it", () => {
    const harness = started(chart({ Idle: { on: { Go: {} } }, Next: {} }, { on: { Go: ".Next" } }));
    harness.send("Go");
    expect(harness.checkpoint).toMatchObject({
      state: "Idle",
      lastCommand: { reason: "Idle does not accept Go now: a guard or an inner state blocks it." },
    });
  });

  it("in the words of the handler's meta.refusal", () => {
    const harness = started(chart({ Idle: { on: { Go: { meta: { refusal: "not on a Friday." } } } } }));
    harness.send("Go");
    expect(harness.checkpoint.lastCommand?.reason).toBe("Idle does not accept Go: not on a Friday.");
  });

  it("if it is good only in a state that its sender cannot have seen", () => {
    const harness = started(
      chart({
        Planning: { invoke: { src: "work", onDone: "Planned" } },
        Planned: { on: { Go: "Applied" } },
        Applied: {},
      }),
    );
    harness.post("Go").finish();
    expect(harness.checkpoint).toMatchObject({
      state: "Planned",
      lastCommand: { reason: "Planning does not accept Go." },
    });
  });

  it("if it would stall the machine", () => {
    const harness = started(chart({ Idle: { on: { Go: "Next" } }, Next: { entry: assign(boom) } }));
    expect(harness.send("Go").stall).toBeUndefined();
    expect(harness.checkpoint).toMatchObject({
      state: "Idle",
      lastCommand: { reason: "The machine failed on Go in Idle: boom" },
    });
  });

  it("if a change came while it waited for idempotent states to end", () => {
    const harness = started(machine);
    harness.changeDependent();
    harness.send("Go");
    harness.edit().step();
    harness.finish();
    expect(harness.checkpoint.lastCommand?.reason).toContain("changed as the command arrived");
  });
});
