import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { explainObject } from "../../../src/analysis/describe/explain.ts";
import { indexOutline } from "../../../src/core/outline/tree.ts";
import { buildOutline } from "../../../src/core/outline/outline.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { Stall } from "../../../src/core/step/stall.ts";
import { StepHarness, boom, CHANGED, chart, DELETING, nest, note, started, throughServer } from "./harness.ts";

const machine = chart(
  {
    Running: {
      type: "parallel",
      states: {
        Network: nest({ Down: { invoke: { src: "work", onDone: "Up" } }, Up: {} }),
        Disk: nest({ Empty: { after: { 1000: "Full" } }, Full: {} }),
        Back: { type: "history", history: "deep" },
      },
      on: { Stop: "Stopped", [CHANGED]: { actions: note("changed") } },
    },
    Stopped: { on: { Go: "Running.Back" } },
    Cleaning: { invoke: { src: "other" } },
  },
  { version: "2", on: { [DELETING]: ".Cleaning" } },
);

/** A harness that finds these members in its checkpoint. */
function finding(members: object, options?: object): StepHarness {
  const harness = new StepHarness(machine, options);
  harness.status.machine = { format: 1, version: 2, uid: "uid-1", state: "Stopped", observed: "1", ...members };
  return harness.restart();
}

describe("the stored format", () => {
  it("leaves empty members out, and names tasks and timers by their state's path", () => {
    expect(started(machine).status.machine).toEqual({
      format: 1,
      version: 2,
      uid: "uid-1",
      writeId: "id-2",
      observed: "1",
      state: { Running: { Network: "Down", Disk: "Empty" } },
      tasks: { "Running.Network.Down/work": { runId: "id-1" } },
      timers: { "Running.Disk.Empty/1000": { at: "2030-01-01T00:00:01.000Z", delay: 1000 } },
      history: [{ at: "2030-01-01T00:00:00.000Z", event: "start", to: "Running.Network.Down, Running.Disk.Empty" }],
    });
  });

  it.each([
    [undefined, 8],
    [2, 2],
    [0, 0],
  ])("with history: %s writes out the last %i transitions", (history, length) => {
    const harness = started(machine, { history });
    for (let count = 0; count < 10; count++) harness.send(count % 2 ? "Go" : "Stop");
    expect(harness.checkpoint.history.map(({ event }) => event)).toEqual(
      Array(length / 2)
        .fill(["Stop", "Go"])
        .flat(),
    );
  });

  it("is read back with parallel regions in the chart's order", () => {
    expect(started(machine).restart().state).toBe("Running.Network.Down, Running.Disk.Empty");
  });
});

describe("Guarantee 6, status can be lost or arrive late", () => {
  it("starts from the initial state with no checkpoint", () => {
    const harness = started(machine);
    harness.send("Stop");
    harness.object.status = {};
    harness.restart().step();
    expect(harness.state).toContain("Running");
  });

  it("adopts a checkpoint made under another UID, and holds resource.changed even across a write", () => {
    const harness = finding({ uid: "uid-0" });
    harness.step();
    expect([harness.state, harness.status.observedGeneration]).toEqual(["Stopped", -1]);
    harness.send("Stop", { ifGeneration: 1 });
    harness.restart().send("Go", { ifGeneration: 1 });
    expect([harness.context.notes, harness.status.observedGeneration]).toEqual([["changed"], 1]);
  });

  it("does not go on with the clean-up of another UID", () => {
    expect(finding({ uid: "uid-0", state: "Cleaning" }).progress).toEqual({});
    expect(finding({ state: "Cleaning" }).state).toBe("Cleaning");
  });

  it("stores a run for a task that the checkpoint lacks, and drops one that the machine lacks", () => {
    const harness = finding({ state: "Cleaning", tasks: { "Cleaning/old": { runId: "a" } } });
    expect([harness.step().result, Object.keys(harness.checkpoint.tasks)]).toEqual(["changed", ["Cleaning/other"]]);
  });
});

describe("Guarantee 7, machines evolve", () => {
  it("upgrades an older checkpoint with migrate, keeping a renamed run, and writes nothing for it", () => {
    const migrate = vi.fn(({ context, tasks }) => ({
      state: "Cleaning",
      context: { count: context.n },
      tasks: { "Cleaning/other": tasks["Old/other"] },
    }));
    const harness = finding(
      { version: 1, state: "Old", context: { n: 3 }, tasks: { "Old/other": { runId: "a" } } },
      { migrate },
    );
    expect(migrate.mock.calls).toMatchObject([[{ version: 1, state: "Old" }]]);
    expect(harness.checkpoint).toMatchObject({
      context: { count: 3 },
      observed: "1",
      tasks: { "Cleaning/other": { runId: "a" } },
    });
    expect(harness.step().result).toBe("unchanged");
  });

  it("does not migrate the current version, and reads an older one as it is if it fits", () => {
    expect([finding({}, { migrate: boom }).state, finding({ version: 1 }).state]).toEqual(["Stopped", "Stopped"]);
  });

  it.each([
    ["throws", boom, "migrate failed on version 1: boom"],
    ["returns what is not JSON", () => ({ context: { at: new Date(0) } }), "context.at is of the class Date"],
    ["returns a wrong shape", () => ({ tasks: [] }), "status.machine.tasks"],
    ["returns an unknown state", () => ({ state: "Nowhere" }), "no state Nowhere"],
  ])("stalls if migrate %s", (_, migrate, message) => {
    expect(() => finding({ version: 1 }, { migrate })).toThrow(message);
  });

  it.each([
    [{ version: 3 }, "it is of version 3 of the machine, and this controller has version 2"],
    [{ format: 3 }, "it has format 3, from a newer kubactor"],
    [{ state: "Nowhere" }, "no state Nowhere"],
    [{ state: "constructor" }, "no state constructor"],
    [{ state: { Stopped: "Inner" } }, "no state Stopped.Inner"],
    [{ state: { Running: { Network: "Up", Disk: "Full", Back: {} } } }, "no state Running.Back"],
    [{ state: {} }, "where in the machine's root"],
    [{ state: "Running" }, "where in state Running the"],
    [{ state: { Running: { Network: "Up" } } }, "where in state Running the"],
    [{ state: { Running: { Network: "Up", Disk: {} } } }, "where in state Running.Disk"],
    [{ state: { Stopped: {}, Cleaning: {} } }, "where in the machine's root"],
    [{ context: [] }, "status.machine.context"],
    [{ context: JSON.parse(`${'{"a":'.repeat(5000)}1${"}".repeat(5000)}`) }, "nested over 64 deep"],
    [{ timers: { a: { at: "soon" } } }, "status.machine.timers.a.at: not a time"],
  ])("stalls on a checkpoint that it cannot read, naming the way out (%#)", (members, message) => {
    expect(() => finding(members)).toThrow(message);
    expect(() => finding(members)).toThrow("kubactor reset");
  });

  it.each([
    ["a state that is gone", ["Running.Network.Lost", "Running.Disk.Full"]],
    ["a state outside its parent", ["Stopped"]],
    ["a history state", ["Running.Back"]],
    [
      "states that can no longer be active together",
      ["Running.Network.Up", "Running.Network.Down", "Running.Disk.Full"],
    ],
  ])("lets a history state that remembers %s fall back on its default", (_, remembered) => {
    const harness = finding({ historyStates: { "Running.Back": remembered, Missing: ["Stopped"] } });
    harness.send("Go");
    expect(harness.state).toBe("Running.Network.Down, Running.Disk.Empty");
  });
});

describe("Guarantee 5, however malformed a checkpoint is, it only stalls its object", () => {
  it("reads or refuses a checkpoint with any value in any place, and can step from all that it reads", () => {
    const source = started(machine);
    source.send("Stop");
    source.send("Go");
    source.fail(new Error("down"));
    const { controller, status } = source;
    const placesIn = (value: unknown, path: string[]): string[][] => [
      path,
      ...Object.entries(typeof value === "object" ? value! : {}).flatMap(([key, inner]) =>
        placesIn(inner, [...path, key]),
      ),
    ];
    const places = fc.constantFrom(...placesIn(status.machine, ["machine"]));
    const words = fc.constantFrom<unknown>(
      undefined,
      "",
      "__proto__",
      "Stopped",
      "Running",
      "Running.Disk",
      "Full",
      0,
      1,
      true,
    );
    const tree = indexOutline(buildOutline(controller));
    const outcomes = { read: 0, refused: 0 };

    const property = fc.property(places, fc.oneof(fc.jsonValue(), words), (path, value) => {
      const harness = new StepHarness(controller);
      const damaged = throughServer(status);
      path.slice(0, -1).reduce((inner, key) => inner[key], damaged)[path.at(-1)!] = value;
      harness.object.status = throughServer(damaged);
      expect(explainObject(summarizeObject(harness.object, tree), tree, { now: harness.now }).why).not.toMatch(
        /^No transition leads out/,
      );
      try {
        harness.restart();
      } catch (error) {
        expect(error).toBeInstanceOf(Stall);
        outcomes.refused++;
        return;
      }
      outcomes.read++;
      expect([harness.tick(5000).stall, harness.send("Stop").stall, harness.send("Go").stall]).toEqual([
        undefined,
        undefined,
        undefined,
      ]);
    });
    fc.assert(property, { seed: 1, numRuns: 1500 });
    expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(200);
  });
});
