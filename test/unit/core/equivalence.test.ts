import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { createActor, fromPromise, SimulatedClock } from "xstate";
import { activeNodes } from "../../../src/core/chart/chart.ts";
import { build, COMMANDS, charts, type Move, moves, type Sketch } from "./generated-charts.ts";
import { StepHarness, chart as chartOf, compile, nest, note, started } from "./harness.ts";

// Set these for a longer or another search.
const RUNS = Number(process.env.EQUIVALENCE_RUNS ?? 150);
const SEED = Number(process.env.EQUIVALENCE_SEED ?? 1);

const FEATURES = [
  "nested",
  "parallel",
  "final",
  "onDone",
  "shallow history",
  "deep history",
  "guard",
  "reenter",
  "wildcard",
  "command",
  "always",
  "raise",
  "delayed raise",
  "cancel",
  "after",
  "task done",
  "task error",
];

/** Something that runs a chart. */
interface Player {
  command(type: string, data: number | undefined): void;
  tick(milliseconds: number): void;
  settle(task: string, succeeds: boolean, value: number): unknown;
  view(): { state: unknown; context: unknown; tasks: string[]; actions: string[] };
}

function liveActor(sketch: Sketch, used: (feature: string) => void): Player {
  const actions: string[] = [];
  const pending = new Map<string, { resolve(value: number): void; reject(value: number): void }>();
  const task = (name: string) =>
    fromPromise(({ signal }) => {
      signal.addEventListener("abort", () => pending.delete(name));
      return new Promise((resolve, reject) => pending.set(name, { resolve, reject }));
    });
  const clock = new SimulatedClock();
  const machine = build(sketch, { task, used, ran: (line) => actions.push(line), keepFailuresFromWildcards: true });
  const actor = createActor(machine, { clock }).start();
  return {
    command: (type, data) => actor.send({ type, data }),
    tick: (milliseconds) => clock.increment(milliseconds),
    async settle(name, succeeds, value) {
      pending.get(name)?.[succeeds ? "resolve" : "reject"](value);
      pending.delete(name);
      await new Promise(setImmediate);
    },
    view() {
      const { value, context } = actor.getSnapshot();
      return { state: value, context, tasks: [...pending.keys()].sort(), actions: actions.splice(0) };
    },
  };
}

function core(sketch: Sketch, restarts: boolean): Player {
  const actions: string[] = [];
  const machine = build(sketch, {
    task: () => fromPromise(async () => {}),
    used: () => {},
    ran: (line) => actions.push(line),
    keepFailuresFromWildcards: false,
  });
  const harness = new StepHarness(compile(machine));
  const { chart } = harness.controller;
  harness.step();
  return {
    command: (type, data) => harness.send(type, { data }),
    tick: (milliseconds) => harness.tick(milliseconds),
    settle: (name, succeeds, value) => (succeeds ? harness.finish(name, value) : harness.fail(value, name)),
    view() {
      expect(harness.last.stall).toBeUndefined();
      if (restarts) harness.restart();
      const { state, context, tasks } = harness.checkpoint;
      // Clean-up states are told from others by what is reachable, so nothing may be reached that was not foreseen.
      const unforeseen = activeNodes(chart, state).filter((node) => !chart.ordinary.has(node));
      expect(unforeseen.map(({ id }) => id)).toEqual([]);
      const running = Object.entries(tasks).flatMap(([id, { done }]) => (done ? [] : chart.tasks.get(id)!.name));
      return { state, context, tasks: running.sort(), actions: actions.splice(0) };
    },
  };
}

function play(player: Player, { type, index }: Move, tasks: string[]) {
  const task = tasks[index % tasks.length];
  if (type === "tick") return player.tick(50 * (1 + (index % 8)));
  if (type !== "command" && task) return player.settle(task, type === "resolve", index);
  const command = COMMANDS[index % COMMANDS.length]!;
  return player.command(command, command === "Set" ? index : undefined);
}

describe("Guarantee 9, a feature of XState either survives a restart or is refused", () => {
  it("gives generated charts the states, context, tasks and actions of a live actor, restarted or not", async () => {
    const chartsUsing = new Map<string, number>();
    const property = fc.asyncProperty(charts, moves, async (sketch, script) => {
      const used = new Set<string>();
      const live = liveActor(sketch, (feature) => used.add(feature));
      const [steady, restarted] = [core(sketch, false), core(sketch, true)];
      const compare = () => {
        const expected = live.view();
        expect(steady.view(), "with no restart").toEqual(expected);
        expect(restarted.view(), "with a restart after every step").toEqual(expected);
        return expected;
      };

      let { tasks } = compare();
      for (const move of script) {
        for (const player of [live, steady, restarted]) await play(player, move, tasks);
        ({ tasks } = compare());
      }
      for (const feature of used) chartsUsing.set(feature, (chartsUsing.get(feature) ?? 0) + 1);
    });
    // Shrinking a chart takes minutes, and the difference in the actions already shows where the two parted.
    await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });

    for (const feature of FEATURES) expect(chartsUsing.get(feature), feature).toBeGreaterThan(RUNS / 10);
  });

  it("takes always transitions that regions enable at once in the chart's order, where a live actor's varies", () => {
    const opened = ({ context }: any) => context.notes?.includes("open");
    const region = (name: string, before: object = {}) =>
      nest({ ...before, Closed: { always: { guard: opened, target: "Open", actions: note(name) } }, Open: {} });
    const machine = chartOf(
      { Z: region("Z", { Late: { on: { Stop: "Closed" } } }), A: region("A") },
      { type: "parallel", on: { Go: { actions: note("open") } } },
    );
    const [actor, steady, restarted] = [createActor(machine).start(), started(machine), started(machine)];
    for (const type of ["Stop", "Go"]) {
      actor.send({ type });
      steady.send(type);
      restarted.restart().send(type);
    }
    expect(actor.getSnapshot().context.notes).toEqual(["open", "A", "Z"]);
    expect(steady.context.notes).toEqual(["open", "Z", "A"]);
    expect(restarted.context).toEqual(steady.context);
  });
});
