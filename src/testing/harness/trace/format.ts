/** Who caused a line of a trace: `>` is the test, `!` is a fault, and a space is the controllers. */
export type TraceMark = ">" | "!" | " ";

/** One line of a trace. */
export interface TraceLine {
  time: string;
  mark: TraceMark;
  text: string;
}

/** An excerpt ends with this many lines of the trace. */
const LAST_LINES = 40;
/** Before those, an excerpt shows this many of the test's own calls, and these many lines around each fault. */
const LAST_CALLS = 30;
const [BEFORE_FAULT, AFTER_FAULT] = [4, 12];
/** The length of the longest sequence of lines that is recognised as repeating. */
const LONGEST_ROUND = 12;

export function formatTrace(entries: readonly TraceLine[]): string {
  return entries.map(({ time, mark, text }) => `${time.padStart(9)} ${mark} ${text}`).join("\n");
}

/** Shortens a trace to its end, the test's own calls, and the lines around each fault. */
export function shortenTrace(whole: readonly TraceLine[]): TraceLine[] {
  const entries = foldRepeats(whole);
  const shown = new Set([
    ...entries.filter(({ mark }) => mark === ">").slice(-LAST_CALLS),
    ...entries.flatMap(({ mark }, index) =>
      mark === "!" ? entries.slice(Math.max(0, index - BEFORE_FAULT), index + AFTER_FAULT) : [],
    ),
    ...entries.slice(-LAST_LINES),
  ]);
  return entries.flatMap((entry, index) => {
    if (shown.has(entry)) return entry;
    return index === 0 || shown.has(entries[index - 1] as TraceLine) ? createRemark("…") : [];
  });
}

/** Shows a sequence of lines only once if it occurs three or more times in a row. */
function foldRepeats(entries: readonly TraceLine[]): TraceLine[] {
  const kept: TraceLine[] = [];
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
    if (length) {
      kept.push(createRemark(`… the last ${length === 1 ? "line" : `${length} lines`}, ${rounds - 1} more times`));
    }
    start += (length ?? 1) * rounds;
  }
  return kept;
}

function createRemark(text: string): TraceLine {
  return { time: "", mark: " ", text };
}

export function formatElapsed(milliseconds: number): string {
  const units = [
    ["d", 86_400_000],
    ["h", 3_600_000],
    ["min", 60_000],
  ] as const;
  const [unit, size] = units.find(([, length]) => milliseconds >= length) ?? ["s", 1000];
  return `${Number((milliseconds / size).toFixed(unit === "s" ? 3 : 2))} ${unit}`;
}
