import type { AnyActorScope } from "xstate";
import type { Chart } from "./chart.ts";
import { type ChartNode, pathOf, type Transition } from "./state-nodes.ts";

/** Is told what the macrosteps of a chart reach, also within an `always`, and whether or not they are committed. */
export interface ChartObserver {
  entered(node: ChartNode): void;
  took(transition: Transition): void;
}

/** Only tests observe a chart, so this is normally empty. */
const OBSERVERS: Map<Chart, Set<ChartObserver>> = new Map();

/** Observes a chart until the returned function is called. */
export function observeChart(chart: Chart, observer: ChartObserver): () => void {
  const observers = OBSERVERS.get(chart) ?? new Set();
  OBSERVERS.set(chart, observers.add(observer));
  return () => {
    if (observers.delete(observer) && observers.size === 0) OBSERVERS.delete(chart);
  };
}

/** Wraps the computation of a macrostep, so that the chart's observers are told of the transitions that XState takes. */
export function reportTransitions<T>(chart: Chart, compute: (scope: AnyActorScope) => T): (scope: AnyActorScope) => T {
  const observers = OBSERVERS.get(chart);
  if (!observers) return compute;
  return (scope) => {
    const inspection = scope.system.inspect((event) => {
      if (event.type !== "@xstate.microstep") return;
      for (const derived of event._transitions) {
        const transition = findOriginal(chart, derived);
        if (transition) for (const observer of observers) observer.took(transition);
      }
    });
    try {
      return compute(scope);
    } finally {
      inspection.unsubscribe();
    }
  };
}

export function reportEntered(chart: Chart, entries: readonly { type: string; node?: ChartNode }[]): void {
  const observers = OBSERVERS.get(chart);
  if (!observers) return;
  for (const { type, node } of entries) {
    if (type === "entered" && node) for (const observer of observers) observer.entered(node);
  }
}

/** Finds the author's transition for one of the interpreter's copy, in which an invoked machine has its child's id. */
function findOriginal(chart: Chart, derived: Transition): Transition | undefined {
  const { source, eventType } = derived;
  const node = chart.nodes.get(pathOf(source));
  if (!eventType) return node?.always?.[source.always?.indexOf(derived) ?? -1];
  const renamed = chart.invokedMachines.flatMap(({ node: owner, id, events }) =>
    (["done", "error"] as const).flatMap((end) =>
      owner === node && eventType === `xstate.${end}.actor.${id}` ? events[end] : [],
    ),
  );
  return node?.transitions.get(renamed[0] ?? eventType)?.[source.transitions.get(eventType)?.indexOf(derived) ?? -1];
}
