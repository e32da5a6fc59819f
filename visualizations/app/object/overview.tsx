import type { ComponentChildren, JSX } from "preact";
import { type Countdown, nextDeadline } from "../../../src/analysis/describe/countdown.ts";
import { formatPeriod } from "../../../src/analysis/describe/format-duration.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";
import { Age, Icon, Tag } from "../components.tsx";

/** With hundreds of child machines, there are as many tasks and timers. */
const MOST_ITEMS = 50;

/** The tab that lists an object's child machines, tasks, timers, mailbox, conditions, last command and metadata. */
export function Overview({ details, now }: { details: ObjectDetails; now: number }): JSX.Element {
  const { machines, tasks, timers, mailbox, conditions, lastCommand, labels, waitsFor, why, isRetrying } = details;
  const failingFirst = tasks.toSorted((a, b) => Number(a.error === undefined) - Number(b.error === undefined));
  const waitingFirst = mailbox.toSorted((a, b) => Number(a.outcome !== undefined) - Number(b.outcome !== undefined));
  const text = (value: unknown): string => (typeof value === "string" ? value : "");
  return (
    <>
      <Section title="Child machines">
        {machines.map(({ ids, names, leaves, ended }) => (
          <li key={ids} class="card">
            <span class="row-line">
              <Icon name="machine" />
              <b class="clip" title={ids}>
                {ids}
              </b>
              <span class="muted clip">{names.at(-1)}</span>
            </span>
            <span class="message">{`${ended ? "Ended in" : "In"} ${leaves.join(", ") || "its only state"}`}</span>
          </li>
        ))}
      </Section>
      <Section title="Tasks" limit={MOST_ITEMS}>
        {failingFirst.map(({ id, runId, done, error, terminal, waiting, permit }) => (
          <li key={id} class="card">
            <span class="row-line">
              <b class="clip" title={`${id}, run ${runId}`}>
                {id}
              </b>
              {done && (
                <Tag tone="neutral" icon={permit ? "lock" : "done"}>
                  {permit ? "Granted" : "Ended"}
                </Tag>
              )}
              {!done && error === undefined && (
                <Tag tone="accent" icon={permit ? "lock" : waiting ? "child" : "task"}>
                  {permit || waiting ? "Waiting" : details.health === "unanswered" ? "Unfinished" : "Running"}
                </Tag>
              )}
              {error !== undefined &&
                (terminal ? (
                  <Tag tone="bad" icon="stop">
                    Failed for good
                  </Tag>
                ) : (
                  <Tag tone="warn" icon={isRetrying ? "again" : "warning"}>
                    {isRetrying ? "Being retried" : "Failed"}
                  </Tag>
                ))}
            </span>
            {(error ?? waiting) !== undefined && <span class="message">{error ?? waiting}</span>}
          </li>
        ))}
      </Section>
      <Section title="Timers" limit={MOST_ITEMS}>
        {timers.map((timer) => (
          <Timer key={timer.id} timer={timer} now={now} />
        ))}
      </Section>
      <Section title="Mailbox" limit={MOST_ITEMS}>
        {waitingFirst.map(({ type, from, outcome, reason }) => (
          <li class="card">
            <span class="row-line">
              <b>{type}</b>
              <span class="muted clip" title={from}>{`from ${from}`}</span>
              {outcome ? (
                <Outcome outcome={outcome} />
              ) : (
                <Tag tone="accent" icon="send">
                  waiting
                </Tag>
              )}
            </span>
            {reason && <span class="message">{reason}</span>}
          </li>
        ))}
      </Section>
      <Section title="It also waits for">
        {waitsFor
          .filter((line) => !why.includes(line) && !/^the (timer|schedule \S+ \()/.test(line))
          .map((line) => (
            <li class="card">{line}</li>
          ))}
      </Section>
      <Section title="Conditions">
        {conditions.map(({ type, status, reason, message, lastTransitionTime }) => (
          <li class="card">
            <span class="row-line">
              <b>{text(type)}</b>
              <span class="tag neutral">{text(status)}</span>
              <span class="muted clip">{text(reason)}</span>
              {Date.parse(text(lastTransitionTime)) > 0 && (
                <span class="muted push">
                  <Age at={Date.parse(text(lastTransitionTime))} now={now} />
                </span>
              )}
            </span>
            {text(message) && <span class="message">{text(message)}</span>}
          </li>
        ))}
      </Section>
      <Section title="Last command">
        {(lastCommand ? [lastCommand] : []).map(({ type, outcome, reason, at, by }) => (
          <li class="card">
            <span class="row-line">
              <b>{type}</b>
              <Outcome outcome={outcome} />
              <span class="muted push">
                <Age at={Date.parse(at)} now={now} suffix=" ago" />
              </span>
            </span>
            <span class="message">Sent by {by ?? "an unknown user"}</span>
            {reason && <span class="message">{reason}</span>}
          </li>
        ))}
      </Section>
      <Section title="Metadata">
        {[
          <li class="card labels">
            {details.generation !== undefined && <span class="tag neutral">generation {details.generation}</span>}
            {Object.entries(labels).map(([key, value]) => (
              <span class="tag neutral mono">{`${key}=${value}`}</span>
            ))}
            <span class="muted mono">{details.uid}</span>
          </li>,
        ]}
      </Section>
    </>
  );
}

/** A titled list, which is left out if it has no items. */
export function Section({
  title,
  limit = Infinity,
  children,
}: {
  title: string;
  limit?: number;
  children: ComponentChildren[];
}): JSX.Element | null {
  if (children.length === 0) return null;
  return (
    <section class="section" aria-label={title}>
      <h2>{title}</h2>
      <ul>
        {children.slice(0, limit)}
        {children.length > limit && <li class="muted">{`and ${children.length - limit} more`}</li>}
      </ul>
    </section>
  );
}

function Outcome({ outcome }: { outcome: "accepted" | "refused" }): JSX.Element {
  return (
    <Tag tone={outcome === "accepted" ? "good" : "bad"} icon={outcome === "accepted" ? "done" : "error"}>
      {outcome}
    </Tag>
  );
}

function Timer({ timer, now }: { timer: Countdown; now: number }): JSX.Element {
  const left = nextDeadline(timer, now) - now;
  const span = formatPeriod(Math.ceil(Math.abs(left) / 1000) * 1000);
  return (
    <li class="card">
      <span class="row-line">
        <Icon name={timer.cron ? "schedule" : "after"} />
        <b class="clip">{timer.id}</b>
        <span class="push countdown" role="timer">
          {left >= 0 ? `in ${span}` : `${span} overdue`}
        </span>
      </span>
      {timer.delay !== undefined && <progress max={timer.delay} value={timer.delay - left} aria-hidden="true" />}
      {timer.cron && <span class="muted">{`On the schedule ${timer.cron}.`}</span>}
      {timer.period !== undefined && <span class="muted">{describeRepetition(timer, timer.period, now)}</span>}
    </li>
  );
}

function describeRepetition({ isComputed, quiet, at }: Countdown, period: number, now: number): string {
  // A computed delay may be the time until the next night, so one value of it is not a period.
  const repeats = isComputed
    ? `It repeats after a delay that is computed each time, and was ${formatPeriod(period)} when last stored.`
    : `Every ${formatPeriod(period)}.`;
  return quiet && at < now ? `${repeats} Rounds that change nothing are not stored, so this is an estimate.` : repeats;
}
