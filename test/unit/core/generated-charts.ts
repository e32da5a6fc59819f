import fc from "fast-check";
import { type AnyActorLogic, type AnyStateMachine, assign, cancel, createMachine, raise, stateIn } from "xstate";

// A chart is generated as a tree of sketches whose references are plain numbers, so that any tree builds into a
// valid machine.

export const COMMANDS = ["Go", "Stop", "Set"];
const RAISED = ["inner.one", "inner.two"];
const DELAYED = ["late.one", "late.two"];
/** Neither list is in alphabetical order, which is the order that the API server gives keys back in. */
const KEYS = ["m", "z", "a", "k"];
/** One is also an event's type, and must not be confused with a `raise` of that event that has no id. */
const RAISE_IDS = ["second", "first", "late.one"];
/** Few and round, so that deadlines often coincide. */
const DELAYS = [100, 200, 300];

export const pick = fc.nat(999);
export const sometimes = <T>(arbitrary: fc.Arbitrary<T>, oneIn: number) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 });

const action = fc.record({
  type: fc.constantFrom("assign", "assign", "custom", "custom", "raise", "named raise", "unnamed raise", "cancel"),
  a: pick,
  b: pick,
});
const actions = fc.array(action, { maxLength: 2 });
const transition = fc.record({
  target: fc.constantFrom("sibling", "sibling", "sibling", "final", "final", "any", "any", "history", "self", "none"),
  index: pick,
  guard: fc.constantFrom("none", "none", "none", "context", "stateIn"),
  reenter: fc.boolean(),
  actions,
});

export type Of<T> = T extends fc.Arbitrary<infer Value> ? Value : never;
type ActionSketch = Of<typeof action>;
type TransitionSketch = Of<typeof transition>;

const features = fc.record({
  entry: actions,
  exit: actions,
  on: fc.array(fc.tuple(fc.constantFrom(...COMMANDS, ...COMMANDS, ...RAISED, ...DELAYED), transition), {
    minLength: 1,
    maxLength: 3,
  }),
  wildcard: sometimes(fc.tuple(fc.constantFrom("*", "*", "inner.*"), transition), 6),
  always: sometimes(transition, 4),
  after: fc.array(fc.tuple(fc.constantFrom<number | string>(...DELAYS, "computed"), transition), { maxLength: 1 }),
  invoke: sometimes(fc.record({ onDone: fc.option(transition, { nil: undefined }), onError: transition }), 3),
  onDone: transition,
  history: sometimes(fc.record({ deep: fc.boolean(), target: sometimes(pick, 3) }), 2),
  parallel: fc.boolean(),
  endsInFinal: fc.constantFrom(true, true, true, false),
});

export type Sketch = Of<typeof features> & { children: Sketch[] };

function sketch(depth: number, leaf = true): fc.Arbitrary<Sketch> {
  const none = fc.constant([]);
  const some = () => fc.array(sketch(depth - 1), { minLength: 2, maxLength: 3 });
  const children = depth === 0 ? none : leaf ? fc.oneof(none, some()) : some();
  return fc.tuple(features, children).map(([own, below]) => ({ ...own, children: below }));
}

export const charts = sketch(3, false);

export type Move = { type: "command" | "tick" | "resolve" | "reject"; index: number };

export const moves: fc.Arbitrary<Move[]> = fc.array(
  fc.record({
    type: fc.constantFrom("command", "command", "command", "tick", "tick", "resolve", "reject"),
    index: pick,
  }),
  { minLength: 10, maxLength: 25 },
);

export interface Hooks {
  task(name: string): AnyActorLogic;
  /** A custom action ran. */
  ran(line: string): void;
  /** The machine used a feature. */
  used(feature: string): void;
  /** XState lets a wildcard take a task's failure, and kubactor by design does not. */
  keepFailuresFromWildcards: boolean;
}

interface Place {
  id: string;
  key: string;
  type: "atomic" | "compound" | "parallel" | "final" | "history";
  sketch: Sketch;
  parent: Place | undefined;
  children: Place[];
}

function layOut(own: Sketch, key: string, parent?: Place, final = false): Place {
  const branch = own.parallel ? "parallel" : "compound";
  const type = final ? "final" : own.children.length === 0 ? "atomic" : branch;
  const place: Place = { id: parent ? `${parent.id}_${key}` : key, key, type, sketch: own, parent, children: [] };
  if (type !== branch) return place;
  // A machine may finish only after deletion, so the root has no final state, and a parallel one a region without end.
  const ends = parent && type === "compound" && own.endsInFinal;
  place.children = own.children.map((child, index) =>
    layOut(child, KEYS[index]!, place, ends && index === own.children.length - 1),
  );
  if (!parent && type === "parallel") place.children.push(layOut({ ...own, children: [] }, KEYS[3]!, place));
  if (parent && own.history) {
    place.children.push({ id: `${place.id}_h`, key: "h", type: "history", sketch: own, parent: place, children: [] });
  }
  return place;
}

const all = (place: Place): Place[] => [place, ...place.children.flatMap(all)];
const regionOf = (place: Place): Place =>
  !place.parent || place.parent.type === "parallel" ? place : regionOf(place.parent);
export const at = <T>(list: readonly T[], index: number): T => list[index % list.length]!;

/** Folds a word into a number, so that the result tells in which order the words came. */
export function mix(hash: number, word: string): number {
  return Array.from(word).reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 1_000_003, hash);
}

/**
 * Transitions that the machine can cause by itself burn fuel, which only the outside world refills,
 * so every macrostep ends.
 */
export function build(root: Sketch, hooks: Hooks): AnyStateMachine {
  const top = layOut(root, "root");
  const places = all(top).slice(1);
  const states = places.filter(({ type }) => type !== "history");
  const histories = places.filter(({ type }) => type === "history");
  const lanes = [...new Set(states.filter((place) => place.sketch.always).map(regionOf))];
  const actors: Record<string, AnyActorLogic> = {};
  const use = (feature: string) => () => hooks.used(feature);

  const actionsOf = (sketches: ActionSketch[], label: string, mayPileUp = false): unknown[] =>
    sketches.flatMap(({ type, a, b }, index): unknown[] => {
      const name = `${label} ${index}`;
      const [event, delay, id] = [{ type: at(DELAYED, a) }, at(DELAYS, b), at(RAISE_IDS, a + b)];
      if (type === "assign") return [assign({ hash: ({ context }) => mix(context.hash, name) })];
      if (type === "custom") return [({ context, event }: any) => hooks.ran(`${name}: ${event.type} ${context.hash}`)];
      if (type === "raise") return [raise({ type: at(RAISED, a) })];
      if (type === "cancel") return [cancel(id), use("cancel")];
      if (type === "unnamed raise" && mayPileUp) return [raise(event, { delay })];
      // Given an id that is pending, XState keeps both events and loses track of one. kubactor replaces the first.
      return [cancel(id), raise(event, { delay, id })];
    });

  const transitionOf = (place: Place, own: TransitionSketch, cause: string, open = (_args: any) => true) => {
    const siblings = place.parent?.children ?? states;
    const finals = siblings.filter(({ type }) => type === "final");
    const choices = { sibling: siblings, final: finals, any: states, history: histories, self: [place], none: [] }[
      own.target
    ];
    // From inside its parent, a history state makes XState enter states that it has not left, and leak their tasks.
    const sound = choices.filter((choice) => choice.type !== "history" || !all(choice.parent!).includes(place));
    const target = sound.length > 0 ? at(sound, own.index) : undefined;
    const inner = ["always", "onDone", "wildcard", ...RAISED].includes(cause);
    const passes = (args: any) =>
      open(args) && (!inner || args.context.fuel > 0) && (own.guard !== "context" || args.context.hash % 3 > 0);
    const kind = COMMANDS.includes(cause) ? "command" : (cause.split(".")[0] as string);
    return {
      target: target && `#${target.id}`,
      reenter: own.reenter,
      guard: own.guard === "stateIn" && kind === "command" ? stateIn(`#${at(states, own.index >> 2).id}`) : passes,
      actions: [
        assign(({ context, event }) => ({
          fuel: inner ? context.fuel - 1 : 3,
          hash: mix(context.hash, `${place.id} ${cause} ${event.data ?? event.output ?? event.error ?? ""}`),
        })),
        use({ inner: "raise", late: "delayed raise" }[kind] ?? kind),
        ...(own.guard === "none" ? [] : [use("guard")]),
        ...(own.reenter && target === place ? [use("reenter")] : []),
        ...(target?.type === "history" ? [use(target.sketch.history?.deep ? "deep history" : "shallow history")] : []),
        ...actionsOf(own.actions, `${place.id} ${cause}`, kind === "command"),
      ],
    };
  };

  const configOf = (place: Place): object => {
    const { id, type, sketch: own, parent, children } = place;
    if (type === "history") {
      const { deep, target } = own.history!;
      const defaults = all(parent!).filter((other) => other !== parent && other.type !== "history");
      const fallback = target === undefined ? undefined : `#${at(defaults, target).id}`;
      return { id, type, history: deep ? "deep" : "shallow", target: fallback };
    }
    const config: any = {
      id,
      type,
      entry: [...actionsOf(own.entry, `${id} entry`), use(type), ...(parent?.parent?.parent ? [use("nested")] : [])],
      exit: actionsOf(own.exit, `${id} exit`),
      initial: type === "compound" ? children[0]!.key : undefined,
      states: Object.fromEntries(children.map((child) => [child.key, configOf(child)])),
      on: {},
    };
    if (type === "final" || !parent) return config;

    for (const [event, sketched] of own.on) (config.on[event] ??= []).push(transitionOf(place, sketched, event));
    if (own.wildcard) {
      const open = ({ event }: any) => !(hooks.keepFailuresFromWildcards && event.type.startsWith("xstate.error."));
      config.on[own.wildcard[0]] = transitionOf(place, own.wildcard[1], "wildcard", open);
    }
    // When `always` transitions of several regions are enabled at once, XState takes them in the order in which their
    // states were entered, which no checkpoint records. So here the regions take turns.
    const hasTurn = ({ context }: any) => at(lanes, context.hash) === regionOf(place);
    if (own.always) config.always = transitionOf(place, own.always, "always", hasTurn);
    config.after = Object.fromEntries(own.after.map(([delay, then]) => [delay, transitionOf(place, then, "after")]));
    if (children.length > 0) config.onDone = transitionOf(place, own.onDone, "onDone");
    if (own.invoke) {
      const { onDone, onError } = own.invoke;
      actors[id] = hooks.task(id);
      config.invoke = {
        src: id,
        onDone: onDone && transitionOf(place, onDone, "task done"),
        // A failure that nothing takes stops an XState actor, where kubactor retries the task.
        onError: transitionOf(place, { ...onError, guard: "none" }, "task error"),
      };
    }
    return config;
  };

  const config: any = { ...configOf(top), context: { hash: 1, fuel: 3 } };
  return createMachine(config, { actors, delays: { computed: ({ context }) => at(DELAYS, context.hash) } });
}
