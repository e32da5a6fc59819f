import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Review } from "../../../src/core/outline/pins.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import { Banner, formatNumber } from "../components.tsx";
import { callApi } from "../api.ts";

const MOST_COLOURED = 20_000;

/** A review as far as it has been fetched. Until it is `whole`, its text is at best an excerpt. */
export interface LoadedReview extends Review {
  whole: boolean;
  problem?: string | undefined;
}

/** Fetches the texts that are stored apart from the object. */
export function useLoadedReviews(reviews: readonly Review[]): LoadedReview[] {
  const key = stringifyJson(reviews.map(({ stored }) => stored));
  const [fetched, setFetched] = useState<{ key: string; answers: Partial<LoadedReview>[] }>();
  useEffect(() => {
    let wanted = true;
    const answers = reviews.map(async ({ stored }): Promise<Partial<LoadedReview>> => {
      try {
        return stored ? { text: await callApi<string>("review", stored), whole: true } : {};
      } catch (error) {
        return { problem: (error as Error).message };
      }
    });
    void Promise.all(answers).then((all) => wanted && setFetched({ key, answers: all }));
    return () => {
      wanted = false;
    };
  }, [key]);
  const answers = fetched?.key === key ? fetched.answers : [];
  return reviews.map((review, index) => ({ ...review, whole: !review.stored, ...answers[index] }));
}

export function ReviewTab({ reviews }: { reviews: readonly Review[] }): JSX.Element {
  return (
    <>
      {useLoadedReviews(reviews).map((review) => (
        <ReviewText {...review} />
      ))}
    </>
  );
}

/** Shows a text to read before sending a command. Lines that begin with the sign of a diff or a plan are coloured. */
export function ReviewText({ label, text = "", stored, whole, problem }: LoadedReview): JSX.Element {
  const shown = whole || problem ? text : "Loading…";
  const lines = shown.replace(/^\n+|\n$/g, "").split("\n");
  const size = typeof stored?.bytes === "number" ? ` of ${formatNumber(stored.bytes)} bytes` : "";
  return (
    <>
      {problem && (
        <Banner tone="bad" icon="error" title={`The whole text${size} cannot be read.`}>
          {problem} {text && "What follows is only the excerpt in status."}
        </Banner>
      )}
      <pre class="review" tabindex={0} role="region" aria-label={label} aria-busy={!whole && !problem}>
        {lines.slice(0, MOST_COLOURED).map((line) => (
          <span class={classifyLine(line.trimStart())}>{`${line}\n`}</span>
        ))}
        {lines.length > MOST_COLOURED && <span class="plain">{lines.slice(MOST_COLOURED).join("\n")}</span>}
      </pre>
    </>
  );
}

function classifyLine(line: string): string {
  if (/^(-\/\+|\+\/-|~)\s/.test(line)) return "changed";
  if (/^\+\s/.test(line)) return "added";
  if (/^-\s/.test(line)) return "removed";
  return /^(# |Plan: )/.test(line) ? "heading" : "";
}
