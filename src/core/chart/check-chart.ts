import { isRecord } from "../../resource/object.ts";
import { type OptionNames, refuseUnknownOptions } from "../../resource/options.ts";
import { messageOf } from "../../resource/errors.ts";
import { findChildActionFault, findChildIdFault } from "./child-actions.ts";
import type { TaskOptions, WorkOptions } from "../../resource/task.ts";
import { RESOURCE_CHANGED, type Chart, RESOURCE_DELETING, DEPENDENTS_CHANGED, type Task } from "./chart.ts";
import {
  handles,
  isComplete,
  isWithin,
  listAncestorNodes,
  formatStateName,
  type ChartNode,
  listTransitions,
} from "./state-nodes.ts";

const WORK: OptionNames<WorkOptions> = { clusterOnly: true, examples: true };
const TASK: OptionNames<TaskOptions> = { timeout: true, resume: true, spec: true, ...WORK };

/** The keys of `StateMeta`. */
const META: Record<string, true> = {
  phase: true,
  reason: true,
  message: true,
  refusal: true,
  waive: true,
  elastic: true,
  retired: true,
};

/** Words of their own that are one letter away from a key of `META`. */
const OTHER_WORDS: ReadonlySet<string> = new Set([
  "wave",
  "phrase",
  "phases",
  "season",
  "retried",
  "reasons",
  "messages",
]);

/** Throws on the first feature of the chart for which the runtime could not keep its guarantees. */
export function checkChart(chart: Chart): void {
  checkMachine(chart, false);
  checkOneRegion(chart, RESOURCE_DELETING);

  const { root } = chart.machine;
  if (isComplete(root, (node) => chart.ordinary.has(node))) {
    const final = [...chart.ordinary].find((node) => node.type === "final" && node.parent === root);
    throw new Error(
      `it can finish${final ? ` in ${formatStateName(final)}` : ""} without "${RESOURCE_DELETING}". A finished machine drops its finalizer and never runs again, so rest in an ordinary state instead`,
    );
  }
}

/** The checks that hold for the controller's own machine and for child machines alike. */
function checkMachine(chart: Chart, isChild: boolean): void {
  for (const node of chart.nodes.values()) checkNode(chart, node, isChild);
  for (const task of chart.tasks.values()) checkTask(task);
  for (const { id, name, node, events } of chart.invokedMachines) {
    const fault = handles(node, events.snapshot)
      ? `has onSnapshot for the machine "${name}", which emits no snapshots. Have it use sendParent`
      : findChildIdFault(id);
    if (fault) throw new Error(`${formatStateName(node)} ${fault}`);
  }
  for (const [name, child] of chart.childMachines) {
    try {
      checkMachine(child.chart, true);
    } catch (error) {
      throw new Error(`in the child machine "${name}", ${messageOf(error)}`);
    }
  }
}

function checkNode(chart: Chart, node: ChartNode, isChild: boolean): void {
  const { machine } = chart;
  if (node.invoke.some((invoke) => invoke.systemId !== undefined)) {
    throw new Error(
      `${formatStateName(node)} gives an actor a systemId, which would not survive a restart. Give it an id instead`,
    );
  }
  checkSpelling(node);
  const transitions = listTransitions(node);
  const initial = node.type === "compound" ? node.initial.actions : [];
  for (const action of [...node.entry, ...node.exit, ...initial, ...transitions.flatMap(({ actions }) => actions)]) {
    const body: unknown = typeof action === "function" ? action : machine.implementations.actions[readTypeName(action)];
    const refusal = findChildActionFault(chart, body, isChild);
    if (refusal) throw new Error(`${formatStateName(node)} ${refusal}`);
    if (!body) {
      throw new Error(
        `${formatStateName(node)} has the action "${readTypeName(action)}", which was not given to setup()`,
      );
    }
  }
  for (const { guard } of transitions) {
    if (guard && typeof guard !== "function" && !machine.implementations.guards[readTypeName(guard)]) {
      throw new Error(
        `${formatStateName(node)} has the guard "${readTypeName(guard)}", which was not given to setup()`,
      );
    }
  }
}

/** Refuses a misspelt held event, tag or `meta` key, which the runtime would otherwise silently ignore. */
function checkSpelling(node: ChartNode): void {
  const held = [RESOURCE_CHANGED, RESOURCE_DELETING, DEPENDENTS_CHANGED];
  const event = [...node.transitions.keys()].find(
    (type) => /^(resource|dependent)s?\.[^*]/i.test(type) && !held.includes(type),
  );
  if (event) {
    throw new Error(
      `${formatStateName(node)} handles "${event}", which is never sent. The held events are ${held.join(", ")}`,
    );
  }
  for (const { meta } of [node, ...listTransitions(node)]) checkMetaKeys(node, meta);
  const tag = node.tags.find((name) => /^(ready|stalled|idempotent)$/i.test(name) && name !== name.toLowerCase());
  if (tag) {
    throw new Error(
      `${formatStateName(node)} has the tag "${tag}", which has no effect because tags are case-sensitive. Write "${tag.toLowerCase()}"`,
    );
  }
}

/** Authors may have keys of their own in `meta`, so only one that is very close to one of ours counts as misspelt. */
function checkMetaKeys(node: ChartNode, meta: unknown): void {
  for (const key of isRecord(meta) ? Object.keys(meta) : []) {
    const meant =
      Object.hasOwn(META, key) || OTHER_WORDS.has(key)
        ? undefined
        : Object.keys(META).find((known) => isOneEditAway(key, known));
    if (meant) {
      throw new Error(
        `${formatStateName(node)} has meta.${key}, which has no effect. Write meta.${meant}, or give a key of your own a different name`,
      );
    }
  }
}

/** Whether two words differ at most by case, and by one letter that is added, dropped, changed or swapped with the next. */
function isOneEditAway(written: string, known: string): boolean {
  const word = written.toLowerCase();
  let same = 0;
  while (same < word.length && word[same] === known[same]) same++;
  const [rest, knownRest] = [word.slice(same), known.slice(same)];
  const swapped = `${rest[1]}${rest[0]}${rest.slice(2)}`;
  return [rest.slice(1), swapped].includes(knownRest) || [rest, rest.slice(1)].includes(knownRest.slice(1));
}

function readTypeName(reference: unknown): string {
  return typeof reference === "string" ? reference : ((reference as { type?: string }).type ?? "");
}

function checkTask({ node, name, work, idempotent, events }: Task): void {
  const refuse = (why: string): never => {
    throw new Error(`the task "${name}" of ${formatStateName(node)} ${why}`);
  };
  const snapshots = work.type === "observable" && work.emits === "snapshots";
  if (handles(node, events.snapshot) && !snapshots) {
    refuse("has onSnapshot, but only an observable of values emits snapshots");
  }
  refuseUnknownOptions(work.options ?? {}, work.type === "promise" ? TASK : WORK, `the task "${name}"`);
  if (typeof (work.options?.clusterOnly ?? false) !== "boolean") refuse("has a clusterOnly that is not true or false");
  if (work.type !== "promise") return;

  const { timeout = Infinity, resume, spec } = work.options;
  if (!(timeout > 0)) refuse(`has the timeout ${timeout}. Give a number of milliseconds, or Infinity`);
  if (resume === "fail" && idempotent) refuse('has resume: "fail", so its state cannot be tagged idempotent');
  if (work.permit && idempotent) refuse("is a permit, which must be stored, so its state cannot be tagged idempotent");
  if (work.child?.onExit === "delete" && idempotent) {
    refuse('has onExit: "delete", so its state cannot be tagged idempotent');
  }
  if (handles(node, events.error)) return;
  if (resume === "fail") refuse('has resume: "fail", so it needs an onError to receive Interrupted');
  if (spec === "taken") refuse('has spec: "taken", so it needs an onError to receive Superseded');
}

/**
 * Refuses handlers for the event in two parallel regions. An object has one finalizer, which cannot
 * record that one region has taken the event while another has not.
 */
function checkOneRegion(chart: Chart, event: string): void {
  const handlers = [...chart.nodes.values()].filter((node) => handles(node, event));
  for (const first of handlers) {
    for (const second of handlers) {
      const common = listAncestorNodes(first).find((ancestor) => isWithin(second, ancestor));
      if (common?.type === "parallel" && common !== first && common !== second) {
        throw new Error(
          `${formatStateName(first)} and ${formatStateName(second)} both handle "${event}" in parallel regions. Let one take it, and raise an event of your own for the other`,
        );
      }
    }
  }
}
