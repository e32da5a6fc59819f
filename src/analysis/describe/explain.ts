import { type Acceptance, judgeAcceptance, listTrees, type OutlineTree } from "../../core/outline/tree.ts";
import { formatAge } from "./format-duration.ts";
import { describeLiveness, isRetrying, type Liveness } from "./liveness.ts";
import type { DisplayedHealth, ObjectSummary } from "./object-summary.ts";
import type { LivePools } from "./permits.ts";
import {
  endSentence,
  isAwaitingGuard,
  listEndedTasks,
  listObstacles,
  listAlternatives,
  listWorkInProgress,
} from "./waits.ts";

/** If something is pending for this long, no controller seems to be running. */
const RESPONSE_TIMEOUT = 30_000;
/** How many of the things that would move the machine on are named in `why`. */
const MOST_ALTERNATIVES = 3;

export interface ExplainOptions {
  now: number;
  /** Whether the controller is running. A caller that runs the controller itself may leave it out. */
  liveness?: Liveness | undefined;
  /** The message of an Event which says that the controller cannot update the object. */
  refusal?: string | undefined;
  /** The pools of the object's permits. For one that is missing, the explanation is what the controller last stored. */
  pools?: LivePools | undefined;
}

export type CommandOffer = Acceptance & { name: string };

export interface Explanation {
  health: DisplayedHealth;
  /** Why the object is waiting: the cause first, and then what to do, if someone has to act. */
  why: string;
  /** What else the object waits for, the most pressing first. Each entry completes "It also waits for …". */
  waitsFor: string[];
  /** Whether the current state would accept each command. Unknown without a chart. */
  commands: CommandOffer[] | undefined;
  /** Whether there is evidence that a task which has failed, but not for good, is being retried. */
  isRetrying: boolean;
}

/** The object's own health, or `unanswered` if no controller seems to be running. */
export function judgeHealth(summary: ObjectSummary, options: ExplainOptions): DisplayedHealth {
  return describeMissingController(summary, undefined, options) ? "unanswered" : summary.health;
}

/** Answers "why is this object waiting?" for `kubactor describe` and the visualizer. */
export function explainObject(
  summary: ObjectSummary,
  tree: OutlineTree | undefined,
  options: ExplainOptions,
): Explanation {
  const { checkpoint, leaves } = summary;
  const commands =
    checkpoint &&
    tree?.outline.commands.map(({ name }): CommandOffer => ({ name, ...judgeAcceptance(tree, leaves, name) }));
  const accepted = (commands ?? []).filter(({ takes }) => takes).map(({ name }) => name);
  const health = judgeHealth(summary, options);
  const retries = health !== "unanswered" && isRetrying(summary, options.liveness);
  const wait = explainWait(summary, tree, accepted, { ...options, isRetrying: retries });
  return { health, ...wait, commands, isRetrying: retries };
}

function explainWait(
  summary: ObjectSummary,
  tree: OutlineTree | undefined,
  acceptedCommands: readonly string[],
  options: ExplainOptions & Pick<Explanation, "isRetrying">,
): Pick<Explanation, "why" | "waitsFor"> {
  const pressing = [...listObstacles(summary, tree), ...listWorkInProgress(summary, tree, options)];
  const alternatives = summary.checkpoint ? listAlternatives(summary, tree, acceptedCommands, options.now) : [];
  const ended = listEndedTasks(summary);
  const phrases = [...pressing.map(({ phrase }) => phrase), ...alternatives, ...ended.map(({ phrase }) => phrase)];
  const explain = (why: string, phrasesCovered: number): Pick<Explanation, "why" | "waitsFor"> => ({
    why,
    waitsFor: phrases.slice(phrasesCovered),
  });

  if (options.refusal) {
    return explain(`${endSentence(options.refusal)} The controller keeps trying until someone removes the cause.`, 0);
  }
  const missingController = describeMissingController(summary, tree, options);
  if (missingController) return explain(missingController, 0);
  if (pressing[0]) return explain(pressing[0].sentence, 1);
  // The state's own message says what it waits for better than the names of its guards do.
  if (summary.message && isAwaitingGuard(summary, tree)) return explain(endSentence(summary.message), 0);

  const ready = summary.health === "ready" ? "The resource is ready. " : "";
  const named = alternatives.slice(0, MOST_ALTERNATIVES);
  if (named.length > 0) return explain(`${ready}Waiting for ${named.join(", or for ")}.`, named.length);
  if (ended[0]) return explain(ready + ended[0].sentence, 1);
  return explain(tree ? "No transition leads out of the current state." : "No task or timer is running.", 0);
}

function describeMissingController(
  { owed }: ObjectSummary,
  tree: OutlineTree | undefined,
  { now, liveness }: ExplainOptions,
): string | undefined {
  if (liveness?.is === "expired" || liveness?.is === "stopped") return describeLiveness(liveness, now);
  if (!owed || now - owed.since < RESPONSE_TIMEOUT) return undefined;
  const mayDeferWrites =
    tree && listTrees(tree).some(({ states }) => [...states.values()].some(({ tags }) => tags?.includes("idempotent")));
  const caveat = mayDeferWrites ? " If it is, it may still be busy with a task in an idempotent state." : "";
  return `No controller has responded to ${owed.what} for ${formatAge(now - owed.since)}. Check that the controller is running.${caveat}`;
}
