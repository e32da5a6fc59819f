import type { JSX } from "preact";
import type { Outline } from "../../../src/core/outline/format.ts";
import { keyOf } from "../../../src/resource/object.ts";
import type { DependentGroup, ObjectView } from "../../protocol/views.ts";
import { Age, Empty, Icon, formatNumber, Tag, Unavailable } from "../components.tsx";
import { Value } from "./value.tsx";

export function Events({ events: { access, rows }, now }: { events: ObjectView["events"]; now: number }): JSX.Element {
  if (rows.length === 0 && access.is !== "live") return <Unavailable access={access} />;
  if (rows.length === 0) return <Empty title="No Events">A cluster keeps each for about an hour.</Empty>;
  return (
    <ul class="section">
      {rows.map(({ type, reason, message, count, at }) => (
        <li class="card">
          <span class="row-line">
            <b class="clip">{reason}</b>
            {type !== "Normal" && (
              <Tag tone="warn" icon="warning">
                {type}
              </Tag>
            )}
            <span class="muted push">
              {count > 1 && `${formatNumber(count)} times, last `}
              <Age at={at} now={now} suffix=" ago" />
            </span>
          </span>
          <span class="message">{message}</span>
        </li>
      ))}
    </ul>
  );
}

export function Dependents(props: {
  groups: DependentGroup[];
  outline: Outline | undefined;
  now: number;
}): JSX.Element {
  const { groups, outline, now } = props;
  const watched = outline?.watches.map(({ kind }) => kind) ?? [];
  if (groups.length + watched.length === 0) {
    return (
      <Empty title="No dependents">
        {outline?.owns.length === 0 && "Its controller declares none in owns or watches."}
      </Empty>
    );
  }
  return (
    <>
      {groups.map(({ kind, access, secret, total, objects }) => (
        <section key={kind} class="section" aria-label={kind}>
          <h2>{kind}</h2>
          {total === 0 && (access.is === "live" ? <p class="muted">None.</p> : <Unavailable access={access} />)}
          <ul>
            {objects.map(({ content, summary, createdAt, ...name }) => (
              <li key={keyOf(name)} class="card">
                <span class="row-line">
                  <b class="clip">{keyOf(name)}</b>
                  {summary && <Tag tone="neutral">{summary}</Tag>}
                  <span class="muted push">{createdAt > 0 && <Age at={createdAt} now={now} />}</span>
                </span>
                {content === undefined ? (
                  <span class="muted row-line">
                    {secret && <Icon name="lock" />}
                    {secret ? "Its data is never read." : "It is too large to show."}
                  </span>
                ) : (
                  <details>
                    <summary class="muted">Content</summary>
                    <Value value={content} />
                  </details>
                )}
              </li>
            ))}
          </ul>
          {total > objects.length && <p class="muted">And {formatNumber(total - objects.length)} more.</p>}
        </section>
      ))}
      {watched.length > 0 && (
        <p class="section muted">
          Its controller also watches {watched.join(", ")}. Only its code can tell which of those concern this object.
        </p>
      )}
    </>
  );
}
