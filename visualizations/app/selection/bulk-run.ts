import { useEffect, useRef, useState } from "preact/hooks";
import { keyOf } from "../../../src/resource/object.ts";
import type { ReviewedObject } from "../../protocol/selection.ts";
import { formatNumber } from "../components.tsx";
import { notify } from "../notices.tsx";

/** A browser opens six connections to a host, and the page needs some for itself. */
const CONCURRENCY = 4;
const MOST_NAMED_FAILURES = 3;

export interface Outcome {
  is: "sending" | "done" | "refused" | "failed" | "unsent";
  text: string;
}

/** One object, and the request that is to be made for it. */
export interface BulkRequest {
  object: ReviewedObject;
  send(this: void): Promise<Outcome>;
}

export interface BulkRun {
  phase: "ready" | "running" | "ended";
  /** By the objects' UIDs. */
  outcomes: ReadonlyMap<string, Outcome>;
  start(requests: readonly BulkRequest[]): Promise<void>;
  /** Makes no more requests. Those that are under way still get their outcomes. */
  stop(this: void): void;
}

/**
 * Makes one request for each object, a few at a time. If the component goes meanwhile, the run stops, and a notice
 * that begins with `title` says how it ended.
 */
export function useBulkRun(title: string): BulkRun {
  const [phase, setPhase] = useState<BulkRun["phase"]>("ready");
  const [outcomes, setOutcomes] = useState<BulkRun["outcomes"]>(new Map());
  const { current: flags } = useRef({ isStarted: false, isStopped: false, isGone: false });
  useEffect(() => () => void Object.assign(flags, { isStopped: true, isGone: true }), []);

  const start = async (requests: readonly BulkRequest[]): Promise<void> => {
    if (flags.isStarted) return;
    flags.isStarted = true;
    setPhase("running");
    const known = new Map<string, Outcome>();
    const record = ({ uid }: ReviewedObject, outcome: Outcome): void => setOutcomes(new Map(known.set(uid, outcome)));
    const queue = requests.values();
    const work = async (): Promise<void> => {
      for (const { object, send } of queue) {
        if (flags.isStopped) {
          record(object, { is: "unsent", text: "Sending was stopped." });
          continue;
        }
        record(object, { is: "sending", text: "" });
        record(object, await send().catch((error: Error): Outcome => ({ is: "failed", text: error.message })));
      }
    };
    await Promise.all(Array.from({ length: CONCURRENCY }, work));
    setPhase("ended");
    if (flags.isGone) reportEnd(title, requests, known);
  };
  return { phase, outcomes, start, stop: () => void (flags.isStopped = true) };
}

/** Counts the outcomes, as in `3 done, 1 refused`. */
export function summarizeOutcomes(outcomes: readonly Outcome[]): string {
  const labels = { done: "done", refused: "refused", failed: "failed", unsent: "not sent" };
  const counts = Object.entries(labels).flatMap(([is, label]) => {
    const count = outcomes.filter((outcome) => outcome.is === is).length;
    return count > 0 ? `${formatNumber(count)} ${label}` : [];
  });
  return counts.join(", ");
}

function reportEnd(title: string, requests: readonly BulkRequest[], outcomes: BulkRun["outcomes"]): void {
  const failures = requests.flatMap(({ object }) => {
    const outcome = outcomes.get(object.uid);
    return outcome?.is === "refused" || outcome?.is === "failed" ? `${keyOf(object)}: ${outcome.text}` : [];
  });
  const isDone = [...outcomes.values()].every(({ is }) => is === "done");
  const text = [`${title}: ${summarizeOutcomes([...outcomes.values()])}.`, ...failures.slice(0, MOST_NAMED_FAILURES)];
  notify({ tone: isDone ? "good" : "bad", text: text.join(" "), stays: !isDone });
}
