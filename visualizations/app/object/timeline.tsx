import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { withoutUnmovedRegions } from "../../../src/core/checkpoint/history.ts";
import type { TimelineEntry } from "../../protocol/object-details.ts";
import { useShortcuts } from "../hooks.ts";
import { Age, Icon } from "../components.tsx";
import { withParams, navigate, formatHref, type PageRoute } from "../route.ts";
import { splitLeaves } from "./taken-transitions.ts";
import "../style/timeline.css";

export interface TimelineStep extends TimelineEntry {
  /** Identifies the step in a URL. */
  id: string;
}

const MOST_STEPS = 500;

export function toSteps(entries: readonly TimelineEntry[]): TimelineStep[] {
  const repeats = new Map<string, number>();
  return entries.map((entry) => {
    const name = `${Date.parse(entry.at)}-${entry.event}`;
    const count = (repeats.get(name) ?? 0) + 1;
    repeats.set(name, count);
    return { ...entry, id: count > 1 ? `${name}-${count}` : name };
  });
}

/** A checkpoint keeps only its last steps, so those that the page has seen before are kept. */
export function mergeSteps(earlier: readonly TimelineStep[], latest: readonly TimelineStep[]): TimelineStep[] {
  const seen = new Set(earlier.map(({ id }) => id));
  const added = latest.filter(({ id }) => !seen.has(id));
  const renewed = new Map(latest.map((step) => [step.id, step]));
  // A step that has been seen keeps its `afterGap`, whatever the checkpoint has dropped since.
  const kept = earlier.map((step) => ({ ...step, unstored: (renewed.get(step.id) ?? step).unstored }));
  const all = [...kept, ...added].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  if (all.length <= MOST_STEPS) return all;
  return all.slice(-MOST_STEPS).map((step, index) => (index === 0 ? { ...step, afterGap: true } : step));
}

/** Lists an object's transitions and commands, and lets the user show the chart as it was after any of them. */
export function Timeline(props: {
  steps: TimelineStep[];
  shown: TimelineStep | undefined;
  route: PageRoute;
  now: number;
}): JSX.Element {
  const { steps, shown, route, now } = props;
  const list = useRef<HTMLOListElement>(null);
  const index = shown ? steps.indexOf(shown) : steps.length - 1;
  const to = (step: TimelineStep | undefined): PageRoute => withParams(route, { step: step?.id });
  const earlier = (): void => (index > 0 ? navigate(to(steps[index - 1]), "replace") : undefined);
  const later = (): void => navigate(to(index < steps.length - 2 ? steps[index + 1] : undefined), "replace");
  const live = (): void => navigate(to(undefined), "replace");
  useShortcuts({ "[": earlier, "]": later, Escape: live });
  useLayoutEffect(() => {
    // On a narrow screen the page scrolls too, and must stay where the reader has put it.
    const { scrollX, scrollY } = window;
    list.current?.children[index]?.scrollIntoView({ block: "nearest", inline: "nearest" });
    scrollTo(scrollX, scrollY);
  }, [index, steps[index]?.id]);

  return (
    <section class="timeline" aria-label="Timeline">
      <div class="timeline-head">
        <h2>Timeline</h2>
        <span class="muted clip" role="status">
          {shown &&
            `The chart shows step ${index + 1} of ${steps.length}, at ${new Date(shown.at).toLocaleTimeString()}.`}
          {!shown && route.params.step && "That step is no longer on record."}
        </span>
        <button
          type="button"
          class="button push"
          aria-label="Earlier step"
          title="Earlier step ( [ )"
          aria-disabled={index <= 0}
          onClick={earlier}
        >
          <Icon name="left" />
        </button>
        <button
          type="button"
          class="button"
          aria-label="Later step"
          title="Later step ( ] )"
          aria-disabled={!shown}
          onClick={later}
        >
          <Icon name="right" />
        </button>
        <button type="button" class="button" title="Back to the present (Esc)" aria-pressed={!shown} onClick={live}>
          Now
        </button>
      </div>
      {steps.length === 0 && <p class="muted">No transition is on record.</p>}
      <ol ref={list}>
        {steps.map((step, position) => (
          <li key={step.id}>
            {step.afterGap && (
              <span class="step-gap muted">{`${position === 0 ? "Earlier" : "Some"} steps are not on record`}</span>
            )}
            <a
              href={formatHref(to(step))}
              class={step.unstored ? "unstored" : step.outcome}
              aria-current={position === index ? "step" : undefined}
              title={step.reason ?? step.to}
            >
              <span class="step-event clip" title={step.by}>
                {step.by ? `${step.event} from ${step.by}` : step.event}
              </span>
              <b class="clip">{step.stayed ? (step.reason ?? "No change of state") : formatEnteredStates(step)}</b>
              <span class="muted">
                {step.outcome && (
                  <span
                    class={`step-outcome ${step.outcome === "refused" ? "bad" : "good"}`}
                  >{`${step.outcome} `}</span>
                )}
                <Age at={Date.parse(step.at)} now={now} suffix=" ago" />
                {step.unstored && " · not stored"}
              </span>
            </a>
          </li>
        ))}
      </ol>
    </section>
  );
}

/** Names the states that a step entered. Of parallel regions, only those that changed state are named. */
function formatEnteredStates(step: TimelineStep): string {
  const { from, to } = withoutUnmovedRegions(step);
  const moved = from === to ? [] : splitLeaves(to);
  return moved.length > 1 ? moved.map((leaf) => leaf.split(".").slice(-2).join(".")).join(", ") : (moved[0] ?? to);
}
