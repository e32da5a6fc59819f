import type { AnyEventObject } from "xstate";
import { messageOf } from "../../resource/errors.ts";
import { activeNodes, type Chart } from "../chart/chart.ts";
import {
  type ChildRef,
  ChartMistake,
  getInterpreter,
  type Macrostep,
  type MacrostepEntry,
} from "../chart/interpreter.ts";
import { NO_PARENT, PARENT, PATH_SEPARATOR } from "../chart/child-actions.ts";
import { formatStateValue } from "../chart/state-nodes.ts";
import type { ChildCheckpoint, MachineState } from "../checkpoint/checkpoint.ts";
import { type MachinePath, ROOT_PATH } from "../checkpoint/machine-tree.ts";
import { advance, isFinished, NO_EVENT, type StepEnvironment, toPosition } from "./advance.ts";
import { Stall } from "./stall.ts";

/** One macrostep that one machine has taken. */
export interface TakenMacrostep {
  path: MachinePath;
  chart: Chart;
  /** The event's name in the history. */
  label: string;
  from: MachineState["state"];
  to: MachineState["state"];
  entries: readonly MacrostepEntry[];
}

/** What all the machines of a tree share while one event and its consequences are delivered. */
interface Delivery {
  environment: StepEnvironment;
  taken: TakenMacrostep[];
}

interface QueuedEvent {
  event: AnyEventObject;
  label: string;
  /** The child whose end the event reports. */
  ended?: MachineRunner;
}

/** A child machine that has been created and not yet started. */
type InitialStep = { macrostep: Macrostep } | { error: unknown };

export const MAX_CHILD_DEPTH = 8;
/** Machines that take more macrosteps than this, all caused by one event, are sending to each other for ever. */
const MAX_MACROSTEPS = 10_000;

export const UNSTARTED: MachineState = { state: {}, context: {}, historyStates: {}, tasks: {}, timers: {} };

/**
 * Delivers one event to one machine of a checkpoint, and then all the events that the machines send to each other as a
 * result. So those events are never stored, and none can be lost or doubled.
 *
 * The order is that of XState's actors: an idle machine takes an event at once, and a busy one queues it. A runner
 * changes no checkpoint. It is made for one delivery, after which `collect` gives the new state of the tree.
 */
export class MachineRunner {
  readonly #delivery: Delivery;
  readonly #chart: Chart;
  readonly #parent: MachineRunner | undefined;
  readonly #path: MachinePath;
  /** The runners of the children that this delivery has reached. They are newer than the entries of `#machine.children`. */
  #children: Map<string, MachineRunner> | undefined;
  /** For each id, the last child that this delivery has created under it. */
  #created: Map<string, MachineRunner> | undefined;
  #machine: MachineState;
  #queue: QueuedEvent[] = [];
  #initialStep: InitialStep | undefined;
  #isBusy: boolean = false;
  #isStopped: boolean = false;

  private constructor(delivery: Delivery, chart: Chart, machine: MachineState, parent?: MachineRunner, id?: string) {
    this.#delivery = delivery;
    this.#chart = chart;
    this.#machine = machine;
    this.#parent = parent;
    this.#path = parent && id !== undefined ? [...parent.#path, id] : ROOT_PATH;
  }

  static forRoot(chart: Chart, root: MachineState, environment: StepEnvironment): MachineRunner {
    return new MachineRunner({ environment, taken: [] }, chart, root);
  }

  /** The macrosteps of all machines so far, in order. */
  get taken(): readonly TakenMacrostep[] {
    return this.#delivery.taken;
  }

  /** Returns the runner of a machine below this one, unless that has ended. */
  open([id, ...rest]: MachinePath): MachineRunner | undefined {
    return id === undefined ? this : this.#openChild(id)?.open(rest);
  }

  /** The state of this machine and of all below it. */
  collect(): MachineState {
    if (!this.#children || !this.#machine.children) return this.#machine;
    const children = { ...this.#machine.children };
    for (const [id, child] of this.#children) children[id] = child.collect() as ChildCheckpoint;
    return { ...this.#machine, children };
  }

  amend(changes: Partial<MachineState>): void {
    this.#machine = { ...this.#machine, ...changes };
  }

  /** Enters the root's initial state. */
  start(): void {
    this.#initialStep = {
      macrostep: getInterpreter(this.#chart).start(undefined, this.#delivery.environment.observed),
    };
    this.#start();
  }

  send(event: AnyEventObject, label: string = event.type): void {
    this.#enqueue({ event, label });
  }

  /** Sends the event of a delayed `sendTo` or `sendParent`. */
  sendTo(target: string, event: AnyEventObject): void {
    (target === PARENT ? this.#parent : this.#openChild(target))?.send(event);
  }

  /** Starts the machines that active states invoke and that are missing, as after an upgrade of the chart. */
  startMissingChildren(): void {
    const { observed } = this.#delivery.environment;
    const active = isFinished(this.#chart, this.#machine) ? [] : activeNodes(this.#chart, this.#machine.state);
    const missing = this.#chart.invokedMachines.filter(({ node, id }) => active.includes(node) && !this.#findChild(id));
    const { context } = toPosition(this.#machine, observed);
    const entries = missing.map(
      ({ id, src, input }): MacrostepEntry => ({
        type: "spawn",
        child: { id },
        src,
        isInvoked: true,
        input: typeof input === "function" ? input({ context, event: NO_EVENT }) : input,
      }),
    );
    this.#isBusy = true;
    this.#runActorEntries(entries, this.#updateChildren(entries));
    this.#takeQueued();
  }

  #enqueue(queued: QueuedEvent): void {
    if (this.#isStopped) return;
    this.#queue.push(queued);
    if (!this.#isBusy && !this.#initialStep) this.#takeQueued();
  }

  #start(): void {
    const initial = this.#initialStep;
    if (!initial || this.#isStopped) return;
    this.#initialStep = undefined;
    this.#isBusy = true;
    const compute = (): Macrostep => {
      if ("error" in initial) throw initial.error;
      return initial.macrostep;
    };
    this.#take("start", compute, true);
    this.#takeQueued();
  }

  #takeQueued(): void {
    this.#isBusy = true;
    for (let next = this.#queue.shift(); next && !this.#isStopped; next = this.#queue.shift()) {
      const { event, label, ended } = next;
      // XState delivers this too, and the machine then takes the end of the old child for that of the new one.
      if (ended && ended.#isReplaced) continue;
      const position = toPosition(this.#machine, this.#delivery.environment.observed);
      this.#take(label, () => getInterpreter(this.#chart).send(position, event));
    }
    this.#isBusy = false;
    if (this.#isStopped) this.#stop();
  }

  /** Whether the parent has given this machine's id to a new child. */
  get #isReplaced(): boolean {
    const latest = this.#parent && this.#parent.#created?.get(this.#path.at(-1) as string);
    return latest !== undefined && latest !== this;
  }

  /** Takes one macrostep, and then starts, stops and sends to the other machines as it asks. */
  #take(label: string, compute: () => Macrostep, isInitial: boolean = false): void {
    const { environment, taken } = this.#delivery;
    if (taken.length >= MAX_MACROSTEPS) {
      throw new Stall(
        "MachineError",
        `The machines never rest: they keep sending ${label} and other events to each other.`,
      );
    }
    const from = this.#machine.state;
    let macrostep: Macrostep;
    try {
      macrostep = compute();
      this.#machine = advance(this.#chart, this.#machine, macrostep, environment);
    } catch (error) {
      return this.#fail(error, label);
    }
    const { entries } = macrostep;
    const runners = this.#chart.childMachines.size > 0 ? this.#updateChildren(entries) : undefined;
    // XState starts the children of an initial state before it runs that state's own actions.
    if (isInitial && !macrostep.done) {
      for (const child of runners?.values() ?? []) if (child.#startsActive) child.#start();
    }
    taken.push({ path: this.#path, chart: this.#chart, label, from, to: this.#machine.state, entries });
    this.#runActorEntries(entries, runners);
    if (macrostep.done) this.#finish("done", { output: macrostep.output });
  }

  get #startsActive(): boolean {
    return this.#initialStep !== undefined && "macrostep" in this.#initialStep && !this.#initialStep.macrostep.done;
  }

  /** Creates and removes the children as the entries say. Returns the runner of each child that an entry refers to. */
  #updateChildren(entries: readonly MacrostepEntry[]): Map<ChildRef, MachineRunner> {
    const runners = new Map<ChildRef, MachineRunner>();
    for (const entry of entries) if (entry.type === "spawn") runners.set(entry.child, this.#createChild(entry));
    // An id may pass to a new child within one macrostep, so the old ones are looked up before anything is changed.
    for (const entry of entries) {
      const child = entry.type === "stop" || entry.type === "send" ? entry.child : undefined;
      if (!child || child === PARENT || runners.has(child)) continue;
      const runner = this.#openChild(child.id);
      if (runner) runners.set(child, runner);
    }
    for (const entry of entries) {
      if (entry.type === "spawn") this.#addChild(entry.child.id, runners.get(entry.child) as MachineRunner);
      else if (entry.type === "stop") this.#removeChild(entry.child.id, runners.get(entry.child));
    }
    return runners;
  }

  #runActorEntries(entries: readonly MacrostepEntry[], runners: Map<ChildRef, MachineRunner> | undefined): void {
    for (const entry of entries) {
      if (entry.type !== "spawn" && entry.type !== "stop" && entry.type !== "send") continue;
      const other = entry.child === PARENT ? this.#parent : entry.child ? runners?.get(entry.child) : this;
      if (!other && entry.child === PARENT) throw new ChartMistake(`it ${NO_PARENT}`);
      if (!other) continue;
      if (entry.type === "spawn") other.#start();
      else if (entry.type === "stop") other.#stop();
      else if (entry.delay === undefined) other.send(entry.event);
    }
  }

  #createChild({ child: { id }, src, input, isInvoked }: Extract<MacrostepEntry, { type: "spawn" }>): MachineRunner {
    if (this.#path.length >= MAX_CHILD_DEPTH) {
      throw new Stall(
        "MachineError",
        `The child machine ${[...this.#path, id].join(PATH_SEPARATOR)} would be nested ${MAX_CHILD_DEPTH + 1} deep, over the limit of ${MAX_CHILD_DEPTH}.`,
      );
    }
    const chart = this.#chart.childMachines.get(src)?.chart as Chart;
    const machine: ChildCheckpoint = {
      ...UNSTARTED,
      src,
      version: chart.version,
      ...(!isInvoked && { spawned: true }),
    };
    const child = new MachineRunner(this.#delivery, chart, machine, this, id);
    try {
      child.#initialStep = { macrostep: getInterpreter(chart).start(input, this.#delivery.environment.observed) };
    } catch (error) {
      child.#initialStep = { error };
    }
    return child;
  }

  #addChild(id: string, child: MachineRunner): void {
    const existing = this.#findChild(id);
    if (existing && !existing.done) {
      throw new ChartMistake(
        `it starts a child machine "${id}" while one with that id is running. Stop that one first`,
      );
    }
    (this.#children ??= new Map()).set(id, child);
    (this.#created ??= new Map()).set(id, child);
    this.#machine = {
      ...this.#machine,
      children: { ...this.#machine.children, [id]: child.#machine as ChildCheckpoint },
    };
  }

  #removeChild(id: string, child: MachineRunner | undefined): void {
    const stopped = this.#findChild(id);
    const { [id]: _removed, ...children } = this.#machine.children ?? {};
    // A machine that `stopChild` ends is recorded for as long as its state invokes it, or it would be started again.
    const active = activeNodes(this.#chart, this.#machine.state);
    const isInvoked = this.#chart.invokedMachines.some((invoked) => invoked.id === id && active.includes(invoked.node));
    if (stopped && !stopped.spawned && isInvoked) children[id] = toFinished(stopped);
    this.#machine = { ...this.#machine, children: Object.keys(children).length > 0 ? children : undefined };
    this.#children?.delete(id);
    // One that is stopped in the macrostep that created it never starts.
    if (child && child.#initialStep) child.#stop();
  }

  #findChild(id: string): ChildCheckpoint | undefined {
    const { children } = this.#machine;
    const runner = this.#children?.get(id);
    if (runner) return runner.#machine as ChildCheckpoint;
    return children && Object.hasOwn(children, id) ? children[id] : undefined;
  }

  /** Returns undefined for a child that has finished. As in XState, an event for such a child is dropped. */
  #openChild(id: string): MachineRunner | undefined {
    const machine = this.#findChild(id);
    const chart = machine && !machine.done ? this.#chart.childMachines.get(machine.src)?.chart : undefined;
    if (!machine || !chart) return undefined;
    const runner = this.#children?.get(id) ?? new MachineRunner(this.#delivery, chart, machine, this, id);
    (this.#children ??= new Map()).set(id, runner);
    return runner;
  }

  /** A busy machine first completes its macrostep, so its children still get the events of that. */
  #stop(): void {
    this.#isStopped = true;
    if (!this.#isBusy) this.#stopChildren();
  }

  #stopChildren(): void {
    for (const child of this.#children?.values() ?? []) child.#stop();
  }

  /** Ends this machine and all below it, and tells its parent. */
  #finish(outcome: "done" | "error", details: object): void {
    const parent = this.#parent;
    this.#isStopped = true;
    this.#stopChildren();
    this.#children = undefined;
    this.#machine = parent ? toFinished(this.#machine as ChildCheckpoint) : { ...this.#machine, children: undefined };
    if (!parent || this.#isReplaced) return;
    const actorId = this.#path.at(-1) as string;
    const timers = Object.entries(parent.#machine.timers).filter(([, { to }]) => to !== actorId);
    parent.#machine = { ...parent.#machine, timers: Object.fromEntries(timers) };
    const name = parent.#chart.invokedMachines.find(({ id }) => id === actorId)?.name ?? actorId;
    const event = { type: `xstate.${outcome}.actor.${actorId}`, actorId, ...details };
    parent.#enqueue({ event, label: `${name}.${outcome}`, ended: this });
  }

  /** As in XState, what a child's code throws goes to the nearest `onError` above it. With none, the object stalls. */
  #fail(error: unknown, label: string): void {
    if (!this.#parent || error instanceof Stall) throw error;
    const handled = error instanceof ChartMistake ? undefined : this.#findHandled(error);
    if (handled) return handled.#finish("error", { error });
    const state = formatStateValue(this.#machine.state);
    const moment = state ? `on ${label} in ${state}` : "as it started";
    const name = this.#path.join(PATH_SEPARATOR);
    throw new Stall("MachineError", `The child machine ${name} failed ${moment}: ${messageOf(error)}`, error);
  }

  /** Finds the innermost machine, starting with this one, whose parent has a handler for its error. */
  #findHandled(error: unknown): MachineRunner | undefined {
    const parent = this.#parent;
    if (!parent) return undefined;
    const actorId = this.#path.at(-1);
    const position = toPosition(parent.#machine, this.#delivery.environment.observed);
    const event = { type: `xstate.error.actor.${actorId}`, actorId, error };
    return getInterpreter(parent.#chart).findTakers(position, event).length > 0 ? this : parent.#findHandled(error);
  }
}

/** All that is kept of a child that has ended. It shows that the id was in use, and where the machine stopped. */
function toFinished({ src, version, spawned, state }: ChildCheckpoint): ChildCheckpoint {
  return { ...UNSTARTED, src, version, state, done: true, ...(spawned && { spawned }) };
}
