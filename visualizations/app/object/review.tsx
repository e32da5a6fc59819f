import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Review } from "../../../src/core/outline/pins.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import { Banner, numberOf } from "../parts.tsx";
import { ask } from "../server.ts";

const MOST_COLOURED = 20_000;

/** A review as far as it has been read. Until it is `whole`, its text is at best an excerpt. */
export interface Reading extends Review {
  whole: boolean;
  problem?: string | undefined;
}

/** Fetches the texts that are stored apart from the object. */
export function useReadings(reviews: readonly Review[]): Reading[] {
  const key = stringifyJson(reviews.map(({ stored }) => stored));
  const [fetched, setFetched] = useState<{ key: string; answers: Partial<Reading>[] }>();
  useEffect(() => {
    let wanted = true;
    const answers = reviews.map(async ({ stored }): Promise<Partial<Reading>> => {
      try {
        return stored ? { text: await ask<string>("review", stored), whole: true } : {};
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
      {useReadings(reviews).map((reading) => (
        <ReviewText {...reading} />
      ))}
    </>
  );
}

/** A text to read before deciding. Lines that begin as those of a diff or a plan do are coloured to match their sign. */
export function ReviewText({ label, text = "", stored, whole, problem }: Reading): JSX.Element {
  const shown = whole || problem ? text : "Loading…";
  const lines = shown.replace(/^\n+|\n$/g, "").split("\n");
  const size = typeof stored?.bytes === "number" ? ` of ${numberOf(stored.bytes)} bytes` : "";
  return (
    <>
      {problem && (
        <Banner tone="bad" icon="error" title={`The whole text${size} cannot be read.`}>
          {problem} {text && "What follows is only the excerpt in status."}
        </Banner>
      )}
      <pre class="review" tabindex={0} role="region" aria-label={label} aria-busy={!whole && !problem}>
        {lines.slice(0, MOST_COLOURED).map((line) => (
          <span class={classOf(line.trimStart())}>{`${line}\n`}</span>
        ))}
        {lines.length > MOST_COLOURED && <span class="plain">{lines.slice(MOST_COLOURED).join("\n")}</span>}
      </pre>
    </>
  );
}

function classOf(line: string): string {
  if (/^(-\/\+|\+\/-|~)\s/.test(line)) return "changed";
  if (/^\+\s/.test(line)) return "added";
  if (/^-\s/.test(line)) return "removed";
  return /^(# |Plan: )/.test(line) ? "heading" : "";
}
