import type { JSX } from "preact";
import type { OutlineCommand } from "../../../src/core/outline/format.ts";
import { findPins, valueAt } from "../../../src/core/outline/pins.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import { keyOf } from "../../../src/resource/object.ts";
import type { IconName } from "../../chart/icons.tsx";
import type { ReviewedObject } from "../../protocol/selection.ts";
import { Tag, type Tone } from "../components.tsx";
import { type LoadedReview, ReviewText } from "../object/review.tsx";
import type { Outcome } from "./bulk-run.ts";

const OUTCOMES: Record<Outcome["is"], { label: string; tone: Tone; icon: IconName }> = {
  sending: { label: "Sending", tone: "accent", icon: "send" },
  done: { label: "Done", tone: "good", icon: "done" },
  refused: { label: "Refused", tone: "bad", icon: "stop" },
  failed: { label: "Failed", tone: "bad", icon: "error" },
  unsent: { label: "Not sent", tone: "neutral", icon: "minus" },
};

/** One selected object in the dialog: what the command is pinned to, the texts to read, and later the outcome. */
export function Target(props: {
  object: ReviewedObject;
  command: OutlineCommand | undefined;
  outcome: Outcome | undefined;
  reviews: LoadedReview[];
}): JSX.Element {
  const { object, command, outcome, reviews } = props;
  const { details, obstacle } = object;
  const pinned = findPins(obstacle === undefined && command?.data?.schema).map(({ label, place }) => {
    const value = details && valueAt(details, place);
    return value === undefined ? `no ${label}` : `${label} ${typeof value === "string" ? value : stringifyJson(value)}`;
  });
  const facts = [details?.leaves.join(", "), details?.generation && `generation ${details.generation}`, ...pinned];
  const seen = facts.filter(Boolean).join(" · ");
  const shown = outcome && OUTCOMES[outcome.is];
  return (
    <li class="bulk-object">
      <span class="row-line">
        <b class="clip">{keyOf(object)}</b>
        <span class="muted clip bulk-facts" title={seen}>
          {seen}
        </span>
        {shown && (
          <Tag tone={shown.tone} icon={shown.icon}>
            {shown.label}
          </Tag>
        )}
      </span>
      {outcome?.text && <span class="message">{outcome.text}</span>}
      {reviews.map((review) => (
        <ReviewText {...review} label={`${review.label} of ${keyOf(object)}`} />
      ))}
    </li>
  );
}
