import type { CompiledController } from "../../core/controller.ts";
import { isWithin, type ChartNode, pathOf } from "../../core/chart/state-nodes.ts";
import { type RuleViolation, type Finding, type PathStep, listOf } from "./finding.ts";
import { deletionFaults } from "./rules/deletion.ts";
import { unhandledCommands, unknownEvents } from "./rules/events.ts";
import { restlessCycles } from "./rules/restless.ts";
import { stuckStates } from "./rules/stuck.ts";
import { stuckAfterTasks, tasksNotRestarted } from "./rules/tasks.ts";
import { unreachableStates } from "./rules/unreachable.ts";
import { type Survey, survey } from "./reachable-states.ts";
import { complaintAbout, type Waiver, waiverFor, waiversIn } from "./waivers.ts";

const CHECKS: readonly ((survey: Survey) => RuleViolation[])[] = [
  unreachableStates,
  restlessCycles,
  stuckStates,
  stuckAfterTasks,
  tasksNotRestarted,
  deletionFaults,
  unhandledCommands,
  unknownEvents,
];

/**
 * A violation of these rules explains any violation of an `OVERRIDDEN` rule in the same state, which is then left out.
 */
const OVERRIDING: readonly RuleViolation["rule"][] = ["never-rests", "dead-end", "stuck-after-task"];
const OVERRIDDEN: readonly RuleViolation["rule"][] = ["never-takes-change", "deletion-can-wait", "deletion-never-ends"];

type Judged = RuleViolation & { waiver: Waiver | undefined };

/** Finds the mistakes in a controller's chart, including the waived ones. It runs none of the author's code. */
export function verifyChart({ chart, commands }: Pick<CompiledController, "chart" | "commands">): Finding[] {
  const surveyed = survey(chart, Object.keys(commands));
  const waivers = waiversIn(chart);
  const faults = CHECKS.flatMap((check) => check(surveyed)).map(
    (fault): Judged => ({ ...fault, waiver: waiverFor(fault, waivers) }),
  );
  const explained = new Set(
    faults.flatMap(({ rule, states, waiver }) => (!waiver && OVERRIDING.includes(rule) ? states : [])),
  );
  const telling = faults.filter(
    ({ rule, states }) => !(OVERRIDDEN.includes(rule) && states.some((state) => explained.has(state))),
  );

  const used = new Set(faults.map(({ waiver }) => waiver));
  const complaints = waivers
    .filter((waiver) => !used.has(waiver))
    .map(
      (waiver): Finding => ({
        rule: "bad-waiver",
        state: pathOf(waiver.node),
        ...complaintAbout(waiver),
        route: routeTo(surveyed, waiver.node),
        waived: undefined,
      }),
    );
  return [...byCause(telling).map((group) => findingFrom(surveyed, group)), ...complaints];
}

function byCause(faults: readonly Judged[]): Judged[][] {
  const groups = new Map<unknown, Judged[]>();
  for (const fault of faults) {
    const key = fault.cause ? JSON.stringify([fault.rule, fault.cause.id, fault.waiver?.node.id]) : fault;
    groups.set(key, [...(groups.get(key) ?? []), fault]);
  }
  return [...groups.values()];
}

/** Turns a group of violations into one finding, in the words of the one nearest to the initial state. */
function findingFrom(surveyed: Survey, group: readonly Judged[]): Finding {
  const located = group
    .map((fault) => ({
      ...fault,
      state: fault.states[0] as ChartNode,
      route: routeTo(surveyed, fault.states[0] as ChartNode),
    }))
    .sort((a, b) => (a.route?.length ?? 0) - (b.route?.length ?? 0) || a.state.order - b.state.order);
  const [{ rule, state, cause, problem, fix, route, waiver }, ...others] = located as [
    (typeof located)[number],
    ...typeof located,
  ];
  const alone = { rule, state: pathOf(state), problem, fix, route, waived: waiver?.reason };
  if (others.length === 0) return alone;
  const likewise = `The like holds for ${listOf(others.map((other) => other.state))}.`;
  return { ...alone, state: pathOf(cause ?? state), problem: `${problem} ${likewise}` };
}

function routeTo({ routes }: Survey, node: ChartNode): readonly PathStep[] | undefined {
  return (
    routes.get(node) ??
    [...routes].flatMap(([leaf, route]) => (isWithin(leaf, node) ? [route] : [])).sort((a, b) => a.length - b.length)[0]
  );
}
