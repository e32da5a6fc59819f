import fc from "fast-check";
import { type AnyActorLogic, type AnyStateMachine, assign, createMachine, enqueueActions } from "xstate";
import { at, COMMANDS, mix, type Of, pick, sometimes } from "./generated-charts.ts";

// A tree is three machines: the root, its child and its grandchild. Each may run several copies of the next one.
// The charts are flat, since generated-charts.ts covers what happens within one machine.

const STATES = ["m", "z", "a"];
/** Not in alphabetical order, which is the order that the API server gives keys back in. */
const SPAWNED = ["y", "b"];
const CHILD_IDS = [...STATES, ...SPAWNED];
const DELAYS = [50, 100];
const SEND_IDS = ["second", "first"];

const ACTION_WEIGHTS = {
  custom: 2,
  spawnChild: 3,
  stopChild: 1,
  cancel: 1,
  sendTo: 3,
  "delayed sendTo": 2,
  sendParent: 2,
  "delayed sendParent": 3,
};

const action = fc.record({
  type: fc.constantFrom(
    ...Object.entries(ACTION_WEIGHTS).flatMap(([type, weight]) => Array<string>(weight).fill(type)),
  ),
  a: pick,
  b: pick,
});
const actions = fc.array(action, { maxLength: 3 });
const transition = fc.record({
  target: fc.constantFrom(...STATES, "final", "final", undefined, undefined, undefined),
  reenter: fc.boolean(),
  actions,
});
const state = fc.record({
  entry: actions,
  exit: actions,
  /** For the root's commands, or else for the events from the parent. */
  fromAbove: fc.tuple(transition, transition, transition),
  fromBelow: transition,
  always: sometimes(transition, 5),
  after: sometimes(transition, 2),
  task: sometimes(fc.record({ onDone: transition, onError: transition }), 2),
  invoke: fc.option(transition, { nil: undefined, freq: 3 }),
});
const machine = fc.record({ states: fc.tuple(state, state, state), spawnedDone: transition, last: actions });

export const trees = fc.tuple(machine, machine, machine);
export type TreeSketch = Of<typeof trees>;

export interface TreeHooks {
  /** The input of the task is its name. */
  task: AnyActorLogic;
  ran(line: string): void;
  used(feature: string): void;
  /** XState reports the end of a child even after its id has passed to a new child, and kubactor by design does not. */
  ignoreReplacedChildren: boolean;
}

interface Context {
  path: string[];
  hash: number;
  fuel: number;
  /** The ids that `sendTo` may name. Those of children that have finished are among them. */
  known: string[];
  /** The spawned children that have not finished. */
  running: string[];
  /** How often each id has been given to a child, and which of those this machine is to its own parent. */
  counts: Record<string, number>;
  count: number;
}

export const nameTask = (path: readonly string[], key: string) => [...path, key].join(">");
const without = (ids: string[], id: string) => ids.filter((other) => other !== id);
const adopt = ({ known, counts }: Context, id: string) => ({
  known: [...without(known, id), id],
  counts: { ...counts, [id]: (counts[id] ?? 0) + 1 },
});
const inputFor = ({ path, hash, counts }: Context, id: string) => ({ path: [...path, id], hash, count: counts[id] });

/**
 * XState fires timers with one deadline in the order in which they were armed, which a checkpoint records only within
 * each machine. So each machine's delays have their own remainder, and the clock moves in steps of 50.
 */
const delayOf = ({ path }: Context, index: number) =>
  at(DELAYS, index) + path.reduce((sum, id) => sum * 6 + CHILD_IDS.indexOf(id) + 1, 0);

/** What a machine or its children can cause burns its fuel, which only events from above refill. So every step ends. */
export function buildTree(tree: TreeSketch, hooks: TreeHooks, depth = 0): AnyStateMachine {
  const own = tree[depth]!;
  const [isRoot, isLeaf] = [depth === 0, depth === tree.length - 1];
  const use = (feature: string) => () => hooks.used(`${feature} at depth ${depth}`);

  const actionsOf = (sketches: Of<typeof actions>, label: string) =>
    sketches.map(({ type, a, b }, index) =>
      enqueueActions(({ context, enqueue }: { context: Context; enqueue: any }) => {
        const { path, hash, known, running } = context;
        const [child, sendId] = [at(known, a), at(SEND_IDS, b)];
        const later = () => {
          if (!type.startsWith("delayed")) return undefined;
          // Given an id that is pending, XState keeps both events and loses track of one.
          enqueue.cancel(sendId);
          return { id: sendId, delay: delayOf(context, a + b) };
        };
        if (type === "custom") {
          enqueue(({ event }: any) => hooks.ran(`${nameTask(path, label)} ${index}: ${event.type} ${hash}`));
        } else if (type === "cancel") enqueue.cancel(sendId);
        else if (type === "spawnChild" && !isLeaf) {
          const id = at(SPAWNED, a);
          const adopted = adopt(context, id);
          if (running.includes(id)) enqueue.stopChild(id);
          if (known.includes(id)) enqueue(use("id used again"));
          enqueue.assign({ ...adopted, running: [...without(running, id), id] });
          enqueue.spawnChild("child", { id, input: inputFor({ ...context, ...adopted }, id) });
        } else if (type === "stopChild" && child) {
          enqueue.stopChild(child);
          enqueue.assign({ known: without(known, child), running: without(running, child) });
        } else if (type.endsWith("sendTo") && child) {
          enqueue.sendTo(child, { type: at(COMMANDS, b), data: hash, via: type }, later());
        } else if (type.endsWith("sendParent") && !isRoot) {
          enqueue.sendParent({ type: "Report", data: hash, via: type }, later());
        } else return;
        // An event counts once a machine has taken it.
        if (!type.includes("send")) enqueue(use(type));
      }),
    );

  const transitionOf = (sketch: Of<typeof transition>, label: string, cause: string, open = (_args: any) => true) => {
    const burns = ["always", "Report", "invoke done", "spawned done"].includes(cause);
    const target = sketch.target === "final" && isRoot ? undefined : sketch.target;
    return {
      target: target && `#${target}`,
      reenter: sketch.reenter && cause !== "spawned done",
      guard: (args: any) => open(args) && (!burns || args.context.fuel > 0),
      actions: [
        assign(({ context, event }: any) => ({
          fuel: burns ? context.fuel - 1 : 2,
          hash: mix(context.hash, `${label} ${cause} ${JSON.stringify([event.data, event.output, event.error])}`),
        })),
        ({ event }: any) => use(cause === "always" ? cause : (event.via ?? cause))(),
        ...actionsOf(sketch.actions, `${label} ${cause}`),
      ],
    };
  };

  const isCurrent =
    (id: string) =>
    ({ context, event }: any) =>
      !hooks.ignoreReplacedChildren || event.output.count === context.counts[id];

  const stateOf = (
    { entry, exit, fromAbove, fromBelow, always, after, task, invoke }: Of<typeof state>,
    key: string,
  ) => {
    const invoked = isLeaf ? undefined : invoke;
    const forget = assign({ known: ({ context }: any) => without(context.known, key) });
    return {
      id: key,
      entry: [
        ...(invoked ? [assign(({ context }: any) => adopt(context, key))] : []),
        ...actionsOf(entry, `${key} entry`),
      ],
      exit: [...actionsOf(exit, `${key} exit`), forget],
      on: {
        ...Object.fromEntries(COMMANDS.map((type, index) => [type, transitionOf(fromAbove[index]!, key, type)])),
        Report: transitionOf(fromBelow, key, "Report"),
      },
      always: always && transitionOf(always, key, "always", ({ context }) => context.hash % 3 === 0),
      after: after ? { computed: transitionOf(after, key, "after") } : {},
      invoke: [
        task && {
          src: "task",
          input: ({ context }: any) => nameTask(context.path, key),
          onDone: transitionOf(task.onDone, key, "task done"),
          onError: transitionOf(task.onError, key, "task error"),
        },
        invoked && {
          id: key,
          src: "child",
          input: ({ context }: any) => inputFor(context, key),
          onDone: transitionOf(invoked, key, "invoke done", isCurrent(key)),
        },
      ].filter(Boolean),
    };
  };

  const onSpawnedDone = (id: string) => {
    const finished = assign({ running: ({ context }: any) => without(context.running, id) });
    const taken = transitionOf({ ...own.spawnedDone, target: undefined }, id, "spawned done", isCurrent(id));
    return [
      { ...taken, actions: [finished, ...taken.actions] },
      { guard: isCurrent(id), actions: finished },
    ];
  };

  const config: any = {
    context: ({ input: { path = [], hash = 1, count = 1 } = {} }) =>
      ({ path, hash, count, fuel: 2, known: [], running: [], counts: {} }) satisfies Context,
    initial: STATES[0],
    on: isLeaf ? {} : Object.fromEntries(SPAWNED.map((id) => [`xstate.done.actor.${id}`, onSpawnedDone(id)])),
    states: {
      ...Object.fromEntries(STATES.map((key, index) => [key, stateOf(own.states[index]!, key)])),
      ...(!isRoot && { final: { id: "final", type: "final", entry: actionsOf(own.last, "final") } }),
    },
    output: ({ context: { hash, count } }: any) => ({ hash, count }),
  };
  return createMachine(config, {
    actors: { task: hooks.task, ...(!isLeaf && { child: buildTree(tree, hooks, depth + 1) }) },
    delays: { computed: ({ context }: any) => delayOf(context, context.hash) },
  });
}
