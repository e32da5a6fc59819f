import type { AnyStateMachine } from "xstate";
import { type Controller, type ControllerOptions, defineController } from "../core/controller.ts";
import { listDescendants } from "../core/chart/state-nodes.ts";
import { asOptional } from "../kube/cache/optional-kind.ts";
import { messageOf } from "../resource/errors.ts";
import type { Change } from "../resource/kube.ts";
import { type Kind, type KubeObject, sameKind } from "../resource/object.ts";
import type { AnyResource } from "../resource/resource.ts";
import { mayBeDrift } from "./children.ts";
import { graphOf } from "./graph.ts";
import { Judge } from "./judge.ts";
import { locate } from "./manifests/kinds.ts";
import type { AnyOperand, OperandList } from "./operand.ts";
import { delaysOf } from "./states.ts";

const HISTORY_REGIONS = 100;

/** The resource as operands see it: with the fields that `defaults` returns laid over its spec. */
export type Defaulted<T, TDefaults> = T extends { spec: infer TSpec }
  ? [keyof TDefaults] extends [never]
    ? T
    : T & { spec: Omit<TSpec, keyof TDefaults> & TDefaults }
  : T;

export interface GraphOptions<
  T extends KubeObject,
  TDefaults extends object,
  TKinds extends readonly unknown[],
  TName extends string,
> {
  resource: Kind<T> & AnyResource;
  /** Fields of the spec that a schema's defaults cannot give. They are never stored. It must be pure. */
  defaults?(this: void, resource: NoInfer<T>): TDefaults;
  operands: OperandList<Defaulted<T, TDefaults>, TKinds, TName>;
  /** With `"serial"`, each operand waits until the one before it is ready. */
  execution?: "parallel" | "serial";
  /** Milliseconds after which ready operands are ensured again, for what no watch can see. Never by default. */
  resync?: number;
}

export type AnyGraphOptions = Omit<GraphOptions<KubeObject, object, [], string>, "operands"> & {
  operands: readonly AnyOperand[];
};

/** Checks the graph, and returns what the chart's states are built on. */
export function judgeOf({ resource, operands, defaults, execution = "parallel", resync = 1 }: AnyGraphOptions): Judge {
  if (typeof resource?.kind !== "string") throw new Error("Operands need a resource, from defineResource.");
  const withDefaults = (object: KubeObject & { spec?: object }): KubeObject =>
    defaults ? ({ ...object, spec: { ...object.spec, ...defaults(object) } } as KubeObject) : object;
  try {
    if (!["parallel", "serial"].includes(execution)) throw new Error('execution must be "parallel" or "serial"');
    if (!(Number.isInteger(resync) && resync > 0)) throw new Error("resync must be whole milliseconds above 0");
    return new Judge(graphOf(operands, execution === "serial"), withDefaults);
  } catch (error) {
    throw new Error(`The operands of ${resource.kind} cannot be defined: ${messageOf(error)}.`);
  }
}

/** `defineController`, with the delays that the operands' states name, and their kinds among `owns`. */
export function controllerOf(judge: Judge, options: ControllerOptions): Controller {
  const { graph } = judge;
  const { machine, owns = [], resource } = options;
  // Each would prune the objects of the other.
  if (listDescendants(machine.root).some(({ meta }) => meta?.elastic && meta.graph && meta.graph !== graph)) {
    throw new Error(`The ${resource.kind} controller cannot run: it has the states of two graphs. Join them into one.`);
  }
  const given = owns.map((entry) => ("resource" in entry ? entry.resource : entry));
  const derived = graph.kinds.filter((kind) => !given.some((other) => sameKind(other, kind)));
  const when = (change: Change<KubeObject>): boolean => {
    judge.removedJobs.observe(change);
    return mayBeDrift(change);
  };
  // An operand may bring the CRD of such a kind, so the controller must start without it.
  const mayComeLater = (kind: AnyResource): boolean =>
    !kind.builtIn && !kind.definition && [...graph.kinds, ...graph.defined].some((other) => sameKind(other, kind));
  const tolerant = <TEntry extends { resource: Kind }>(entry: TEntry): TEntry =>
    mayComeLater(entry.resource) ? { ...entry, resource: asOptional(locate(entry.resource, graph.defined)) } : entry;
  return defineController({
    // Each entry of the history names the state of every region, twice.
    history: Math.min(8, Math.ceil(HISTORY_REGIONS / graph.parts.length)),
    ...options,
    machine: machine.provide({ delays: delaysOf(judge) }) as AnyStateMachine,
    owns: [
      ...owns.map((entry) => ("resource" in entry || !mayComeLater(entry) ? entry : { resource: entry })),
      ...derived.map((kind) => ({ resource: kind, when })),
    ].map((entry) => ("resource" in entry ? tolerant(entry) : entry)),
    watches: options.watches?.map(tolerant),
  });
}
