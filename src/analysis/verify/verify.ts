import type { CompiledController } from "../../core/controller.ts";
import { PATH_SEPARATOR } from "../../core/chart/child-actions.ts";
import { isWithin, type ChartNode, pathOf } from "../../core/chart/state-nodes.ts";
import { type RuleViolation, type Finding, type KindViolation, type PathStep, formatList } from "./finding.ts";
import { findDeletionProblems } from "./rules/deletion.ts";
import { findUnhandledCommands, findUnknownEvents, findUnknownReceivers } from "./rules/events.ts";
import { findBusyLoops } from "./rules/busy-loops.ts";
import { findStuckStates, findUnfinishedStates } from "./rules/stuck.ts";
import { findStuckAfterTasks, findTasksNotRestarted } from "./rules/tasks.ts";
import { findOppositeOrders, listPermitNestings, type PermitNesting } from "./rules/permit-order.ts";
import { findUnreleasedPermits } from "./rules/permit-release.ts";
import { findUnreachableStates } from "./rules/unreachable.ts";
import type { Reachability } from "./reachable-states.ts";
import { analyzeMachines, isOnlyWayOut, type MachineAnalysis, mayStopChild } from "./machine-analysis.ts";
import { describeUnusedWaiver, type Waiver, findWaiver, KIND_RULES, listWaivers } from "./waivers.ts";

type Check = (reachability: Reachability) => RuleViolation[];

const CHECKS: readonly Check[] = [
  findUnreachableStates,
  findBusyLoops,
  findStuckStates,
  findStuckAfterTasks,
  findTasksNotRestarted,
  findDeletionProblems,
  findUnhandledCommands,
  findUnknownEvents,
  findUnknownReceivers,
];

/** Changes, deletion and commands go to the controller's own machine, so the rules about those do not apply to a child. */
const CHILD_CHECKS: readonly Check[] = CHECKS.filter(
  (check) => ![findStuckStates, findDeletionProblems, findUnhandledCommands].includes(check),
);

/** Whether a child machine violates these depends on its parent. So a waiver that one parent does not need is no mistake. */
const PARENT_DEPENDENT: readonly string[] = [
  "dead-end",
  "unknown-event",
  "task-not-restarted",
  "permit-never-released",
];

/**
 * A violation of these rules explains any violation of an `OVERRIDDEN` rule in the same state, which is then left out.
 */
const OVERRIDING: readonly RuleViolation["rule"][] = ["never-rests", "dead-end", "stuck-after-task"];
const OVERRIDDEN: readonly RuleViolation["rule"][] = ["never-takes-change", "deletion-can-wait", "deletion-never-ends"];

type ViolationWithWaiver = RuleViolation & { waiver: Waiver | undefined };

/**
 * Finds the mistakes in a controller's charts, including the waived ones. It runs none of the author's code. `peers` are
 * the other controllers that may share its permits. `ofKind` is the result of `verifyKind`. Without it, the waivers of
 * the rules about the kind are not judged.
 */
export function verifyChart(
  { chart, commands }: Pick<CompiledController, "chart" | "commands">,
  peers: readonly CompiledController[] = [],
  ofKind?: readonly KindViolation[],
): Finding[] {
  const analysis = analyzeMachines(chart, Object.keys(commands));
  const own = listPermitNestings(analysis);
  const nestings = own.length > 0 ? [...own, ...peers.flatMap(listNestingsOfPeer)] : [];
  const checkKind: Check = () => (ofKind ?? []).map((violation) => ({ ...violation, states: [chart.machine.root] }));
  const checks = [...CHECKS, findUnreleasedPermits, () => findOppositeOrders(nestings, ""), checkKind];
  return [
    ...runChecks(analysis.reachability, checks, ofKind ? [] : KIND_RULES),
    ...verifyChildren(analysis, [], nestings, false),
  ];
}

function listNestingsOfPeer({ name, chart, commands, permits }: CompiledController): PermitNesting[] {
  const nestings = permits.length > 0 ? listPermitNestings(analyzeMachines(chart, Object.keys(commands))) : [];
  return nestings.map((nesting) => ({ ...nesting, controller: name }));
}

/** `mayBeStopped` tells whether the machine of this analysis may be stopped from above, which stops its children too. */
function verifyChildren(
  { reachability, children }: MachineAnalysis,
  names: readonly string[],
  nestings: readonly PermitNesting[],
  mayBeStopped: boolean,
): Finding[] {
  return [...children].flatMap(([src, child]) => {
    const machine = [...names, src].join(PATH_SEPARATOR);
    const isStoppable = mayBeStopped || mayStopChild(reachability, src);
    const checks = [
      ...CHILD_CHECKS,
      ...(isOnlyWayOut(reachability, src) ? [findUnfinishedStates] : []),
      ...(isStoppable ? [] : [findUnreleasedPermits]),
      () => findOppositeOrders(nestings, machine),
    ];
    return [
      ...runChecks(child.reachability, checks).map((finding) => ({ ...finding, machine })),
      ...verifyChildren(child, [...names, src], nestings, isStoppable),
    ];
  });
}

function runChecks(reachability: Reachability, checks: readonly Check[], skipped: readonly string[] = []): Finding[] {
  const waivers = listWaivers(reachability.chart).filter(({ rule }) => !skipped.includes(rule));
  const violations = checks
    .flatMap((check) => check(reachability))
    .map((violation): ViolationWithWaiver => ({ ...violation, waiver: findWaiver(violation, waivers) }));
  const explained = new Set(
    violations.flatMap(({ rule, states, waiver }) => (!waiver && OVERRIDING.includes(rule) ? states : [])),
  );
  const reported = violations.filter(
    ({ rule, states }) => !(OVERRIDDEN.includes(rule) && states.some((state) => explained.has(state))),
  );

  const used = new Set(violations.map(({ waiver }) => waiver));
  const unusedWaivers = waivers
    .filter((waiver) => !used.has(waiver))
    .filter(({ rule, reason }) => !(reachability.relatives.fromParent && reason && PARENT_DEPENDENT.includes(rule)))
    // The opposite order may be in a controller that is not being checked now.
    .filter(({ rule, reason }) => !(rule === "permit-order" && reason))
    .map(
      (waiver): Finding => ({
        rule: "bad-waiver",
        state: pathOf(waiver.node),
        ...describeUnusedWaiver(waiver),
        route: findRoute(reachability, waiver.node),
        waived: undefined,
      }),
    );
  return [...groupByCause(reported).map((group) => toFinding(reachability, group)), ...unusedWaivers];
}

function groupByCause(violations: readonly ViolationWithWaiver[]): ViolationWithWaiver[][] {
  const groups = new Map<unknown, ViolationWithWaiver[]>();
  for (const violation of violations) {
    const key = violation.cause
      ? JSON.stringify([violation.rule, violation.cause.id, violation.waiver?.node.id])
      : violation;
    groups.set(key, [...(groups.get(key) ?? []), violation]);
  }
  return [...groups.values()];
}

/** Turns a group of violations into one finding, in the words of the one nearest to the initial state. */
function toFinding(reachability: Reachability, group: readonly ViolationWithWaiver[]): Finding {
  const located = group
    .map((violation) => ({
      ...violation,
      state: violation.states[0] as ChartNode,
      route: findRoute(reachability, violation.states[0] as ChartNode),
    }))
    .sort((a, b) => (a.route?.length ?? 0) - (b.route?.length ?? 0) || a.state.order - b.state.order);
  const [{ rule, state, cause, problem, fix, route, waiver }, ...others] = located as [
    (typeof located)[number],
    ...typeof located,
  ];
  const alone = { rule, state: pathOf(state), problem, fix, route, waived: waiver?.reason };
  if (others.length === 0) return alone;
  const likewise = `The same applies to ${formatList(others.map((other) => other.state))}.`;
  return { ...alone, state: pathOf(cause ?? state), problem: `${problem} ${likewise}` };
}

function findRoute({ routes }: Reachability, node: ChartNode): readonly PathStep[] | undefined {
  return (
    routes.get(node) ??
    [...routes].flatMap(([leaf, route]) => (isWithin(leaf, node) ? [route] : [])).sort((a, b) => a.length - b.length)[0]
  );
}
