import { describe, expect, it } from "vitest";
import { assign } from "xstate";
import { type Bench, boom, CHANGED, chart, DEPENDENTS, note, started } from "./harness.ts";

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
    const bench = started(machine);
    expect(bench.send("Go", { id: "a" })).toMatchObject({ result: "changed", clearsCommand: true });
    expect(bench.status.machine).toMatchObject({
      state: "Going",
      lastCommand: { id: "a", type: "Go", outcome: "accepted" },
    });
  });

  it("hands its data to the machine", () => {
    const bench = started(machine);
    bench.send("Set", { data: 7, ifGeneration: 1 });
    expect(bench.context).toEqual({ value: 7 });
  });

  it("is only cleared if it repeats the last one, even after a restart", () => {
    const bench = started(machine);
    bench.send("Set", { id: "a", data: 1 });
    const repeat = bench.restart().send("Set", { id: "a", data: 2 });
    expect([repeat.clearsCommand, repeat.effects, bench.context]).toEqual([true, [], { value: 1 }]);
  });

  it("waits out a lap", () => {
    const bench = started(machine);
    bench.poke();
    expect(bench.send("Go")).toMatchObject({ result: "lap", clearsCommand: false });
    expect([bench.finish().clearsCommand, bench.state]).toEqual([true, "Going"]);
  });

  it("goes before the next lap", () => {
    const bench = started(machine);
    bench.poke();
    bench.post("Go").poke();
    bench.finish();
    expect(bench.state).toBe("Going");
  });

  it("is left for the next process during a shutdown", () => {
    const bench = started(machine).post("Go");
    expect(bench.step({ suspended: "stopping" })).toMatchObject({ result: "unchanged", clearsCommand: false });
  });

  it("may be taken by a wildcard", () => {
    const bench = started(chart({ Idle: { on: { "*": "Next" } }, Next: {} }));
    bench.send("Stop");
    expect(bench.state).toBe("Next");
  });

  it("may arrive with a change if it names the generation", () => {
    const bench = started(machine);
    bench.edit().send("Go", { ifGeneration: 2 });
    expect([bench.state, bench.context.notes]).toEqual(["Going", ["changed"]]);
  });

  it("may come from a field of the controller's choice", () => {
    const commands = { read: (resource: any) => (resource.status.go ? { type: "Go" } : undefined), clear: () => ({}) };
    const bench = started(machine, { commands });
    bench.status.go = true;
    expect([bench.step().clearsCommand, bench.state]).toEqual([true, "Going"]);
  });
});

describe("a command is refused, cleared and answered with the reason", () => {
  it.each<[string, (bench: Bench) => unknown, string]>([
    ["if it is not declared", (bench) => bench.post("Launch"), "no such command. The commands are: Go, Stop, Set."],
    ["if it poses as a held event", (bench) => bench.post(DEPENDENTS), "no such command"],
    ["if it is named after a member of Object", (bench) => bench.post("constructor"), "no such command"],
    ["if it is no object", (bench) => (bench.status.command = "Go"), "command: Invalid input"],
    ["if it has no type", (bench) => (bench.status.command = { id: "a" }), "command.type"],
    ["if its id is too long", (bench) => bench.post("Go", { id: "x".repeat(129) }), "command.id"],
    ["if its data is wrong", (bench) => bench.post("Set", { data: "7" }), "data: Invalid input"],
    ["if it has data that it should not", (bench) => bench.post("Go", { data: 1 }), "data: Invalid input"],
    [
      "if it is for another generation",
      (bench) => bench.post("Go", { ifGeneration: 5 }),
      "generation 5, and the resource is at 1",
    ],
    ["if it arrives with a change", (bench) => bench.edit().post("Go"), "changed as the command arrived"],
    [
      "if both arrived while no process ran",
      (bench) => bench.edit().post("Go").restart(),
      "changed as the command arrived",
    ],
    ["if the state has no handler", (bench) => bench.post("Stop"), "Idle does not accept Stop."],
    ["if its guard fails", (bench) => bench.post("Set", { data: 0 }), "Idle does not accept Set as things stand."],
    ["if the resource is paused", (bench) => bench.pause().post("Go"), "The resource is paused."],
    [
      "if the resource is stalled",
      (bench) => bench.edit({ size: "" }).post("Go", { ifGeneration: 2 }),
      "is stalled: spec.size",
    ],
  ])("%s", (_, arrange, reason) => {
    const bench = started(machine);
    arrange(bench);
    expect(bench.step()).toMatchObject({ result: "changed", clearsCommand: true });
    expect(bench.restart().checkpoint).toMatchObject({
      state: "Idle",
      lastCommand: { outcome: "refused", reason: expect.stringContaining(reason) },
    });
  });

  it("if {} shields the state from it", () => {
    const bench = started(chart({ Idle: { on: { Go: {} } }, Next: {} }, { on: { Go: ".Next" } }));
    bench.send("Go");
    expect(bench.checkpoint).toMatchObject({
      state: "Idle",
      lastCommand: { reason: "Idle does not accept Go as things stand." },
    });
  });

  it("in the words of the handler's meta.refusal", () => {
    const bench = started(chart({ Idle: { on: { Go: { meta: { refusal: "not on a Friday." } } } } }));
    bench.send("Go");
    expect(bench.checkpoint.lastCommand?.reason).toBe("Idle does not accept Go: not on a Friday.");
  });

  it("if it is good only in a state that its sender cannot have seen", () => {
    const bench = started(
      chart({
        Planning: { invoke: { src: "work", onDone: "Planned" } },
        Planned: { on: { Go: "Applied" } },
        Applied: {},
      }),
    );
    bench.post("Go").finish();
    expect(bench.checkpoint).toMatchObject({
      state: "Planned",
      lastCommand: { reason: "Planning does not accept Go." },
    });
  });

  it("if it would stall the machine", () => {
    const bench = started(chart({ Idle: { on: { Go: "Next" } }, Next: { entry: assign(boom) } }));
    expect(bench.send("Go").stall).toBeUndefined();
    expect(bench.checkpoint).toMatchObject({
      state: "Idle",
      lastCommand: { reason: "The machine failed on Go in Idle: boom" },
    });
  });

  it("if a change came while it waited out a lap", () => {
    const bench = started(machine);
    bench.poke();
    bench.send("Go");
    bench.edit().step();
    bench.finish();
    expect(bench.checkpoint.lastCommand?.reason).toContain("changed as the command arrived");
  });
});
