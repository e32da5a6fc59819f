import type { ComponentChildren, JSX } from "preact";
import { formatAge } from "../../src/analysis/describe/format-duration.ts";
import type { DisplayedHealth } from "../../src/analysis/describe/object-summary.ts";
import { Glyph, type IconName } from "../chart/icons.tsx";
import type { WatchStatus } from "../protocol/views.ts";

export type Tone = "good" | "warn" | "bad" | "neutral" | "accent";

/** How each health is shown, worst first. Each has an icon and a word, so that nobody has to go by colour alone. */
export const HEALTHS: Record<DisplayedHealth, { label: string; icon: IconName; tone: Tone }> = {
  unanswered: { label: "Unanswered", icon: "unplugged", tone: "bad" },
  stalled: { label: "Stalled", icon: "stop", tone: "bad" },
  failing: { label: "Failing", icon: "warning", tone: "warn" },
  paused: { label: "Paused", icon: "pause", tone: "neutral" },
  waiting: { label: "Waiting", icon: "after", tone: "accent" },
  working: { label: "Working", icon: "task", tone: "accent" },
  ready: { label: "Ready", icon: "done", tone: "good" },
};

export function Icon({ name }: { name: IconName }): JSX.Element {
  return (
    <svg class="icon" viewBox="0 0 12 12" aria-hidden="true">
      <Glyph name={name} />
    </svg>
  );
}

export function Tag({
  tone,
  icon,
  children,
}: {
  tone: Tone;
  icon?: IconName;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <span class={`tag ${tone}`}>
      {icon && <Icon name={icon} />}
      {children}
    </span>
  );
}

export function HealthTag({ health }: { health: DisplayedHealth }): JSX.Element {
  const { label, icon, tone } = HEALTHS[health];
  return (
    <Tag tone={tone} icon={icon}>
      {label}
    </Tag>
  );
}

export function Age({ at, now, suffix = "" }: { at: number; now: number; suffix?: string }): JSX.Element {
  return <time title={new Date(at).toLocaleString()}>{`${formatAge(now - at)}${suffix}`}</time>;
}

export function formatNumber(count: number): string {
  return count.toLocaleString("en");
}

/** A count with its noun, such as `1 object` or `1,200 objects`. */
export function formatCount(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export const NAMESPACE_HINT = "If your rights end at one namespace, name it: kubactor inspect -n <namespace>.";

/** Fills a place that has nothing to show, and says why. */
export function Empty(props: { icon?: IconName; title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty" role="status">
      <Icon name={props.icon ?? "dots"} />
      <p class="empty-title">{props.title}</p>
      {props.children && <p>{props.children}</p>}
    </div>
  );
}

export function Banner(props: {
  tone: Tone;
  icon: IconName;
  title: string;
  children?: ComponentChildren;
}): JSX.Element {
  return (
    <div class={`banner ${props.tone}`} role="alert">
      <Icon name={props.icon} />
      <p>
        <strong>{props.title}</strong> {props.children}
      </p>
    </div>
  );
}

const TROUBLES = {
  forbidden: { icon: "lock", title: "Forbidden" },
  missing: { icon: "warning", title: "Not installed" },
  reconnecting: { icon: "again", title: "Reconnecting to the cluster" },
} as const;

/** Takes the place of data that a watch has not delivered yet, and says why. */
export function Unavailable({ access, hint }: { access: WatchStatus; hint?: string }): JSX.Element {
  if (!("message" in access)) return <Empty title="Loading…" />;
  return (
    <Empty {...TROUBLES[access.is]}>
      {access.message} {access.is === "forbidden" && hint}
    </Empty>
  );
}

/** Says that what is shown may be out of date. */
export function Stale({ access }: { access: WatchStatus }): JSX.Element | null {
  if (!("message" in access)) return null;
  const { icon, title } = TROUBLES[access.is];
  return (
    <Banner tone="warn" icon={icon} title={`${title}.`}>
      This is what was last seen. {access.message}
    </Banner>
  );
}
