import type { AnyStateMachine } from "xstate";
import { type Controller, type ControllerOptions, defineController } from "../core/controller.ts";
import { listDescendants } from "../core/chart/state-nodes.ts";
import { asOptional } from "../kube/cache/optional-kind.ts";
import { messageOf } from "../resource/errors.ts";
import type { Change } from "../resource/kube.ts";
import { type Kind, type KubeObject, sameKind } from "../resource/object.ts";
import type { AnyResource } from "../resource/resource.ts";
import { mayBeDrift } from "./objects/children.ts";
import { buildGraph } from "./graph.ts";
import { OperandEvaluator } from "./chart/evaluator.ts";
import { locateKind } from "./manifests/kinds.ts";
import type { AnyGraphOptions } from "./options.ts";
import { buildDelays } from "./chart/states.ts";

/** Checks the options, builds the graph, and returns the evaluator that the chart's states use. */
export function createEvaluator({
  resource,
  operands,
  defaults,
  execution = "parallel",
  resync = 1,
}: AnyGraphOptions): OperandEvaluator {
  if (typeof resource?.kind !== "string") throw new Error("Operands need a resource, from defineResource.");
  const withDefaults = (object: KubeObject & { spec?: object }): KubeObject =>
    defaults ? ({ ...object, spec: { ...object.spec, ...defaults(object) } } as KubeObject) : object;
  try {
    if (!["parallel", "serial"].includes(execution)) throw new Error('execution must be "parallel" or "serial"');
    if (!(Number.isInteger(resync) && resync > 0)) throw new Error("resync must be whole milliseconds above 0");
    return new OperandEvaluator(buildGraph(operands, execution === "serial"), withDefaults);
  } catch (error) {
    throw new Error(`The operands of ${resource.kind} cannot be defined: ${messageOf(error)}.`);
  }
}

/**
 * Calls `defineController`, adding the delays that the operands' states use, and adding the operands' kinds to `owns`.
 */
export function defineGraphController(evaluator: OperandEvaluator, options: ControllerOptions): Controller {
  const { graph } = evaluator;
  const { machine, owns = [], resource } = options;
  // Two graphs in one machine would prune each other's objects.
  if (listDescendants(machine.root).some(({ meta }) => meta?.elastic && meta.graph && meta.graph !== graph)) {
    throw new Error(`The ${resource.kind} controller cannot run: it has the states of two graphs. Join them into one.`);
  }
  const given = owns.map((entry) => ("resource" in entry ? entry.resource : entry));
  const derived = graph.kinds.filter((kind) => !given.some((other) => sameKind(other, kind)));
  const when = (change: Change<KubeObject>): boolean => {
    evaluator.removedJobs.observe(change);
    return mayBeDrift(change);
  };
  // An operand may install the CRD of such a kind, so the controller must be able to start without that CRD.
  const mayLackCrd = (kind: AnyResource): boolean =>
    !kind.builtIn && !kind.definition && [...graph.kinds, ...graph.defined].some((other) => sameKind(other, kind));
  const allowMissingCrd = <TEntry extends { resource: Kind }>(entry: TEntry): TEntry =>
    mayLackCrd(entry.resource) ? { ...entry, resource: asOptional(locateKind(entry.resource, graph.defined)) } : entry;
  return defineController({
    ...options,
    machine: machine.provide({ delays: buildDelays(evaluator) }) as AnyStateMachine,
    owns: [
      ...owns.map((entry) => ("resource" in entry || !mayLackCrd(entry) ? entry : { resource: entry })),
      ...derived.map((kind) => ({ resource: kind, when })),
    ].map((entry) => ("resource" in entry ? allowMissingCrd(entry) : entry)),
    watches: options.watches?.map(allowMissingCrd),
  });
}
