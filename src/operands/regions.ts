import type { AnyActorLogic } from "xstate";
import { DEPENDENTS_CHANGED } from "../core/chart/chart.ts";
import { Superseded } from "../resource/errors.ts";
import { type Config, guard, invoke } from "./config.ts";
import type { Part } from "./graph.ts";
import type { Judge } from "./judge.ts";
import { type Context, note, type OperandRecord, type OperandState, recordOf, stateOf } from "./records.ts";
import { checkTask, deleteTask, ensureTask, postReadyTask } from "./tasks.ts";

type States = Partial<Record<OperandState, Config>>;

const INTERVAL = 5000;
/** A change that comes while a task runs stays held until the task is over. */
const SHIELD: Config = { [DEPENDENTS_CHANGED]: {} };

/** What an operand's record gains or loses as a state is entered. */
const ON_ENTRY: Partial<Record<OperandState, (context: Context, part: Part, judge: Judge) => OperandRecord>> = {
  Starting: (context, part) => ({ since: recordOf(context, part).since ?? new Date(context.now).toISOString() }),
  Ready: (context, part, judge) => ({ since: undefined, overdue: undefined, jobs: judge.jobsOf(context, part) }),
  Deleting: () => ({ since: undefined, overdue: undefined, objection: undefined }),
  Absent: () => ({ objects: undefined, jobs: undefined }),
};

export function deadlineName({ name }: Part): string {
  return `${name} deadline`;
}

/** One operand's way to being ready, or to being gone if it is not wanted. It has only the states that it can use. */
export function installRegion(judge: Judge, part: Part): Config {
  const { name, operand, optional } = part;
  const { check, postReady, interval = INTERVAL } = operand;
  const afterCheck = postReady ? "Finishing" : "Ready";
  const poll = check ? { [interval]: "Waiting" } : {};
  const working = (state: OperandState, verb: string, task: AnyActorLogic, onDone: unknown): Config => ({
    on: SHIELD,
    invoke: invoke(`${verb}-${name}`, task, {
      onDone,
      // Work on a newer spec could overtake a requirement. Any other failure is left to the runtime's retries.
      onError: {
        guard: guard("new spec", (_, { error }) => error instanceof Superseded),
        target: state,
        reenter: true,
      },
    }),
  });

  const states: States = {
    Waiting: { always: turnsOf(judge, part) },
    Ensuring: working("Ensuring", "ensure", ensureTask(judge, part), {
      target: "Starting",
      actions: note(part, (_, { output }) => ({ objects: output?.objects, jobs: output?.jobs, objection: undefined })),
    }),
    Starting: {
      always: [
        { guard: guard("ready", (context) => !judge.lackOf(context, part)), target: check ? "Checking" : afterCheck },
        { guard: guard("stuck", (context) => judge.isStalled(context, part)), target: "Stalled" },
      ],
      after: {
        ...poll,
        [deadlineName(part)]: { target: "Stalled", actions: note(part, () => ({ overdue: true })) },
      },
    },
    Stalled: {
      tags: "stalled",
      meta: { reason: "OperandStalled" },
      after: poll,
    },
    ...(check && {
      Checking: working("Checking", "check", checkTask(judge, part), [
        { guard: guard("passed", (_, { output }) => output === undefined), target: afterCheck },
        { target: "Starting", actions: note(part, (_, { output }) => ({ objection: output })) },
      ]),
    }),
    ...(postReady && { Finishing: working("Finishing", "postReady", postReadyTask(judge, part), "Ready") }),
    Ready: {},
    ...(optional && deletion(judge, part)),
  };
  return {
    ...regionOf(judge, part, states),
    on: { [DEPENDENTS_CHANGED]: ".Waiting" },
    always: { guard: guard("outdated", (context) => judge.isOutdated(context, part)), target: ".Waiting" },
  };
}

/** One operand's way to being gone, once all that comes after it is. */
export function removalRegion(judge: Judge, part: Part): Config {
  const { parts, serial } = judge.graph;
  const next = parts.indexOf(part) + 1;
  const later = serial ? parts.slice(next, next + 1) : part.later;
  const areGone = (context: Context): boolean => later.every((other) => stateOf(context, other) === "Absent");
  const turn = later.length > 0 ? guard(`${namesOf(later)} gone`, areGone) : undefined;
  const states = deletion(judge, part);
  return regionOf(judge, part, {
    Waiting: { always: { guard: turn, target: "Deleting" } },
    ...states,
    // An object may reach the cache only after the task has looked.
    Leaving: { ...states.Leaving, on: { [DEPENDENTS_CHANGED]: "Deleting" } },
  });
}

function turnsOf(judge: Judge, part: Part): Config[] {
  const { parts, serial } = judge.graph;
  const index = parts.indexOf(part);
  const earlier = serial ? parts.slice(Math.max(0, index - 1), index) : part.earlier;
  const words = [part.optional && "wanted", earlier.length > 0 && `${namesOf(earlier)} ready`].filter(Boolean);
  const turn = (wanted: boolean) => (context: Context) =>
    judge.isWanted(context, part) === wanted && judge.hasTurn(context, part);
  return [
    { guard: words.length > 0 ? guard(words.join(", "), turn(true)) : undefined, target: "Ensuring" },
    ...(part.optional ? [{ guard: guard("not wanted", turn(false)), target: "Deleting" }] : []),
  ];
}

function deletion(judge: Judge, part: Part): States {
  const isGone = (context: Context): boolean => judge.remainsOf(context, part).length === 0;
  return {
    Deleting: { on: SHIELD, invoke: invoke(`delete-${part.name}`, deleteTask(judge, part), { onDone: "Leaving" }) },
    Leaving: { always: { guard: guard("gone", isGone), target: "Absent" } },
    Absent: {},
  };
}

function regionOf(judge: Judge, part: Part, states: States): Config {
  const recorded = (Object.entries(states) as [OperandState, Config][]).map(([state, config]) => [
    state,
    { ...config, entry: note(part, (context) => ({ state, ...ON_ENTRY[state]?.(context, part, judge) })) },
  ]);
  return { initial: "Waiting", states: Object.fromEntries(recorded) };
}

function namesOf(parts: readonly Part[]): string {
  const names = parts.slice(0, 3).map(({ name }) => name);
  return names.join(", ") + (parts.length > names.length ? ` and ${parts.length - names.length} more` : "");
}
