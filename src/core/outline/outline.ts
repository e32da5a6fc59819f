import { z } from "zod";
import { type Crd, toCrd, type WebhookClient } from "../../resource/crd/crd.ts";
import type { Kind } from "../../resource/object.ts";
import { formatSelector } from "../../resource/selector.ts";
import { type Chart, listCharts } from "../chart/chart.ts";
import type { CompiledController } from "../controller.ts";
import { type ChartNode, pathOf, type Transition, takes, listTransitions } from "../chart/state-nodes.ts";
import {
  CHART_ANNOTATION,
  formatOutline,
  OUTLINE_FORMAT,
  type Outline,
  type OutlineCommand,
  type OutlineState,
  type OutlineTransition,
} from "./format.ts";
import { classifyRepetition } from "./repeating-timers.ts";

/** The controller's CRD, with the outline of its chart. */
export function buildCrdWithOutline(controller: CompiledController, conversion?: WebhookClient): Crd {
  const annotation = formatOutline(buildOutline(controller));
  return toCrd(controller.resource, { [CHART_ANNOTATION]: annotation }, conversion);
}

/** Describes a controller's chart as plain data. */
export function buildOutline({
  name,
  resource,
  chart,
  commands,
  finalizer,
  durable,
  options,
}: CompiledController): Outline {
  const listKinds = (entries: readonly (Kind | { resource: Kind })[] = []): Outline["owns"] => {
    const kinds = entries.map((entry) => ("resource" in entry ? entry.resource : entry));
    return [...new Map(kinds.map(({ apiVersion, kind }) => [`${apiVersion} ${kind}`, { apiVersion, kind }])).values()];
  };
  return {
    format: OUTLINE_FORMAT,
    controller: name,
    kind: resource.kind,
    version: chart.version,
    finalizer: chart.handlesDeletion ? finalizer : undefined,
    memory: !durable || undefined,
    narrowed: (options.selector ?? options.filter) ? true : undefined,
    selector: formatSelector(options.selector) || undefined,
    owns: listKinds(options.owns),
    watches: listKinds(options.watches),
    sends: unlessEmpty(listKinds(options.sends)),
    commands: Object.entries(commands).map(([command, schema]) => outlineCommand(command, schema)),
    states: outlineStates(chart),
    machines: unlessEmpty(
      listCharts(chart)
        .slice(1)
        .map((child) => ({ names: [...child.names], states: outlineStates(child.chart) })),
    ),
  };
}

function unlessEmpty<T>(list: T[]): T[] | undefined {
  return list.length > 0 ? list : undefined;
}

function outlineStates(chart: Chart): OutlineState[] {
  return withoutRetired(
    chart,
    [...chart.nodes.values()].map((node) => outlineState(chart, node)),
  );
}

/** Leaves out each innermost state that is marked as `retired`, unless something still leads to it. */
function withoutRetired({ nodes }: Chart, states: OutlineState[]): OutlineState[] {
  const entered = new Set(
    states.flatMap(({ initial, transitions = [] }) => [initial, ...transitions.flatMap(({ targets }) => targets)]),
  );
  return states.filter(
    ({ path, initial, type }) => !nodes.get(path)?.meta?.retired || initial || type || entered.has(path),
  );
}

function outlineCommand(name: string, data: z.ZodType): OutlineCommand {
  const { $schema: _, description, ...schema } = z.toJSONSchema(data, { io: "input", unrepresentable: "any" });
  const takesData = data.type !== "undefined" && data.type !== "void";
  const required = data._zod.optin !== "optional";
  return { name, description, data: takesData ? { required, schema } : undefined };
}

function outlineState(chart: Chart, node: ChartNode): OutlineState {
  const invoked = chart.invokedMachines.filter((machine) => machine.node === node);
  const tasks = [...chart.tasks.values()].filter((task) => task.node === node);
  const timers = [...chart.timers.values()].filter((timer) => timer.node === node);
  const describeTrigger = ({ eventType }: Transition): Pick<OutlineTransition, "on" | "name"> => {
    for (const { name, events } of [...tasks, ...invoked]) {
      const on = (["done", "error", "snapshot"] as const).find((outcome) => events[outcome] === eventType);
      if (on) return { on, name };
    }
    const timer = timers.find(({ event }) => event === eventType);
    if (timer) return { on: "after", name: timer.name };
    if (eventType === `xstate.done.state.${node.id}`) return { on: "final" };
    return eventType ? { on: "event", name: eventType } : { on: "always" };
  };
  const type = node.type === "history" && node.history === "deep" ? "deep history" : node.type;
  return {
    path: pathOf(node),
    type: type === "atomic" || type === "compound" ? undefined : type,
    initial: node.type === "compound" ? pathOf(node.initial.target[0] as ChartNode) : undefined,
    description: node.description,
    tags: unlessEmpty(node.tags),
    phase: node.meta?.phase,
    cleanUp: chart.cleanUp.has(node) || undefined,
    waitsFor: node.parent?.meta?.graph ? node.parent.meta.waitsFor?.(node.key) : undefined,
    tasks: unlessEmpty(
      tasks.map(({ name, work }) => ({
        name,
        stream: work.type !== "promise" || undefined,
        child: work.type === "promise" ? work.child?.kind.kind : undefined,
        permit: work.type === "promise" ? work.permit?.name : undefined,
      })),
    ),
    invokes: unlessEmpty(invoked.map(({ name, id, src }) => ({ name, id, src }))),
    timers: unlessEmpty(
      timers.map((timer) =>
        timer.schedule
          ? { name: timer.name, schedule: true }
          : {
              name: timer.name,
              repeats: classifyRepetition(chart, timer),
              computed: typeof timer.delay === "function" || undefined,
            },
      ),
    ),
    transitions: unlessEmpty(
      listTransitions(node).map((transition) => ({
        ...describeTrigger(transition),
        guard: describeGuard(transition.guard),
        targets: transition.target?.map(pathOf),
        shields: takes(transition) ? undefined : true,
        refusal: transition.meta?.refusal,
      })),
    ),
  };
}

/**
 * Puts a guard into words. XState's `and`, `or` and `not` are functions of those names, with their operands in
 * `guards`.
 */
function describeGuard(guard: unknown, nested: boolean = false): string | undefined {
  if (typeof guard !== "function") {
    return typeof guard === "object" ? (guard as { type: string }).type : (guard as string | undefined);
  }
  const operands = (guard as { guards?: unknown[] }).guards?.map((operand) => describeGuard(operand, true));
  // JavaScript names an inline function after its key, which is `guard`.
  if (!operands) return guard.name === "" || guard.name === "guard" ? "its guard" : guard.name;
  if (guard.name === "not") return `not ${operands[0]}`;
  return nested ? `(${operands.join(` ${guard.name} `)})` : operands.join(` ${guard.name} `);
}
