import type { JSX } from "preact";

const MOST_COLOURED = 20_000;

/** A text to read before deciding. Lines that begin as those of a diff or a plan do are coloured to match their sign. */
export function Review({ label, text }: { label: string; text: string }): JSX.Element {
  const lines = text.replace(/^\n+|\n$/g, "").split("\n");
  return (
    <pre class="review" tabindex={0} role="region" aria-label={label}>
      {lines.length > MOST_COLOURED
        ? text
        : lines.map((line) => <span class={classOf(line.trimStart())}>{`${line}\n`}</span>)}
    </pre>
  );
}

function classOf(line: string): string {
  if (/^(-\/\+|\+\/-|~)\s/.test(line)) return "changed";
  if (/^\+\s/.test(line)) return "added";
  if (/^-\s/.test(line)) return "removed";
  return /^(# |Plan: )/.test(line) ? "heading" : "";
}
