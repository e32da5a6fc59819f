/** `>` is the test, `!` a fault, and the rest the controllers. */
export type Mark = ">" | "!" | " ";

/** One line of a trace. */
export interface Entry {
  time: string;
  mark: Mark;
  text: string;
}

const LAST_LINES = 40;
/** Before those, an excerpt has this many of the test's own lines, and these many lines around each fault. */
const VERBS = 30;
const [BEFORE_FAULT, AFTER_FAULT] = [4, 12];
/** The most lines in a round that is recognised as repeating. */
const LONGEST_ROUND = 12;

export function print(entries: readonly Entry[]): string {
  return entries.map(({ time, mark, text }) => `${time.padStart(9)} ${mark} ${text}`).join("\n");
}

/** The end of a trace, with the landmarks before it. */
export function excerpt(whole: readonly Entry[]): Entry[] {
  const entries = folded(whole);
  const shown = new Set([
    ...entries.filter(({ mark }) => mark === ">").slice(-VERBS),
    ...entries.flatMap(({ mark }, index) =>
      mark === "!" ? entries.slice(Math.max(0, index - BEFORE_FAULT), index + AFTER_FAULT) : [],
    ),
    ...entries.slice(-LAST_LINES),
  ]);
  return entries.flatMap((entry, index) => {
    if (shown.has(entry)) return entry;
    return index === 0 || shown.has(entries[index - 1] as Entry) ? aside("…") : [];
  });
}

/** Shows a round that comes three times or more only once. */
function folded(entries: readonly Entry[]): Entry[] {
  const kept: Entry[] = [];
  const roundsAt = (start: number, length: number): number => {
    let end = start + length;
    while (end < entries.length && entries[end]?.text === entries[end - length]?.text) end++;
    return Math.floor((end - start) / length);
  };
  const lengths = Array.from({ length: LONGEST_ROUND }, (_, index) => index + 1);
  for (let start = 0; start < entries.length; ) {
    const length = lengths.find((candidate) => roundsAt(start, candidate) >= 3);
    const rounds = length ? roundsAt(start, length) : 1;
    kept.push(...entries.slice(start, start + (length ?? 1)));
    if (length) kept.push(aside(`… the last ${length === 1 ? "line" : `${length} lines`}, ${rounds - 1} more times`));
    start += (length ?? 1) * rounds;
  }
  return kept;
}

function aside(text: string): Entry {
  return { time: "", mark: " ", text };
}

export function durationOf(milliseconds: number): string {
  const units = [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["min", 60_000],
  ] as const;
  const [unit, size] = units.find(([, length]) => milliseconds >= length) ?? ["s", 1000];
  return `${Number((milliseconds / size).toFixed(unit === "s" ? 3 : 2))} ${unit}`;
}
