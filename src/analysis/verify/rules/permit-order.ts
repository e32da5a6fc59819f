import { PATH_SEPARATOR } from "../../../core/chart/child-actions.ts";
import { type ChartNode, formatStateName, isWithin } from "../../../core/chart/state-nodes.ts";
import { mustFollow } from "../../../core/step/permits.ts";
import type { PermitOptions } from "../../../resource/permit.ts";
import type { RuleViolation } from "../finding.ts";
import { findReachable } from "../graph-search.ts";
import { listLimitedPermits } from "../limited-permits.ts";
import type { MachineAnalysis } from "../machine-analysis.ts";

/** A state in which an object may wait for one permit while it holds another. */
export interface PermitNesting {
  held: PermitOptions;
  asked: PermitOptions;
  /** The state that invokes `asked`. */
  node: ChartNode;
  /** The child machine that has the state, as in a finding. It is empty for the controller's own. */
  machine: string;
  /** Set if the state belongs to another controller than the one that is being checked. */
  controller?: string;
}

/** Lists the nestings of a machine and of those below it. `around` are the permits that the machines above it hold. */
export function listPermitNestings(
  { reachability, children }: MachineAnalysis,
  names: readonly string[] = [],
  around: readonly PermitOptions[] = [],
): PermitNesting[] {
  const permits = listLimitedPermits(reachability);
  const machine = names.join(PATH_SEPARATOR);
  const own = permits.flatMap(({ task, options: asked }) => {
    const { node } = task;
    const earlier = permits.filter((other) => mustFollow(task, other.task));
    return [...around, ...earlier.map(({ options }) => options)].map((held) => ({ held, asked, node, machine }));
  });
  const below = [...children].flatMap(([src, child]) => {
    // A spawned machine belongs to no state, so none of this machine's permits waits for it.
    const invoking = reachability.chart.invokedMachines.filter(
      (invoked) => invoked.src === src && reachability.reached.has(invoked.node),
    );
    const enclosing = permits.filter(({ task }) => invoking.some(({ node }) => isWithin(node, task.node)));
    return listPermitNestings(child, [...names, src], [...around, ...enclosing.map(({ options }) => options)]);
  });
  return [...own, ...below];
}

/** Finds the states of one machine in which objects can wait for each other's permits (`permit-order`). */
export function findOppositeOrders(all: readonly PermitNesting[], machine: string): RuleViolation[] {
  const listAskedUnder = (name: string): string[] =>
    all.flatMap(({ held, asked }) => (held.name === name ? asked.name : []));
  const reported = new Set<string>();
  return all.flatMap((nesting): RuleViolation[] => {
    const { held, asked, node } = nesting;
    const id = JSON.stringify([node.id, ...[held.name, asked.name].sort()]);
    if (nesting.controller !== undefined || nesting.machine !== machine || reported.has(id)) return [];
    const report = (problem: string, fix: string): RuleViolation[] => {
      reported.add(id);
      return [{ rule: "permit-order", states: [node], problem, fix }];
    };

    if (held.name === asked.name) {
      // Different keys may well name different pools.
      if (held.key !== asked.key) return [];
      return report(
        `It asks for the permit ${asked.name} while it may hold that permit already. Once all holders do so, they wait for ever.`,
        "Invoke the permit once, in the outer state, or give the inner one another name.",
      );
    }
    const following = findReachable([asked.name], listAskedUnder);
    const closing = all.filter(
      (other) => other.asked.name === held.name && other.held.name !== held.name && following.has(other.held.name),
    );
    const opposite = closing.find((other) => other.held.name === asked.name) ?? closing[0];
    if (!opposite) return [];
    const chain = opposite.held.name === asked.name ? "" : `, which is in turn asked for under ${asked.name}`;
    return report(
      `It asks for the permit ${asked.name} while it holds ${held.name}, but ${formatPlace(opposite, machine)} asks for ${held.name} while it holds ${opposite.held.name}${chain}. Resources can wait for each other for ever.`,
      "Nest these permits in the same order everywhere, or leave the state of one before asking for the other.",
    );
  });
}

function formatPlace({ node, machine, controller }: PermitNesting, from: string): string {
  const owners = [
    ...(machine ? [`the child machine ${machine}`] : []),
    ...(controller === undefined ? [] : [`the controller ${controller}`]),
  ];
  if (owners.length === 0 && from) owners.push("the controller's own machine");
  return [formatStateName(node), ...owners].join(" of ");
}
