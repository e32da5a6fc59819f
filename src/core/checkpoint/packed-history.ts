import type { HistoryEntry, PackedHistory, TimelineEntry } from "./checkpoint.ts";

// docs/checkpoint.md describes this format. Stored checkpoints have it, so it can only be added to.

const RADIX = 36;
const GAP = "~";
const NO_STATE = "-";
const STATE_SEPARATOR = ", ";
/** The outcomes, and whether the machine stayed in its state, by their letters. A plain transition has no letter. */
const KINDS: Record<string, Pick<TimelineEntry, "outcome" | "stayed">> = {
  "": {},
  c: { outcome: "accepted" },
  a: { outcome: "accepted", stayed: true },
  r: { outcome: "refused", stayed: true },
};
/** No controller writes this much. The limits keep an edited status from unpacking into more than a tool can hold. */
const MOST_ROWS = 1000;
const MOST_CHARACTERS = 16 * 1024 * 1024;

/** Packs a timeline, but for the entries that are in `history`. Returns undefined if that leaves nothing. */
export function packHistory(
  timeline: readonly TimelineEntry[],
  isInHistory: (entry: TimelineEntry) => boolean,
): PackedHistory | undefined {
  const names = new Map<string, string>();
  const encodeName = (name: string | undefined): string => {
    if (name === undefined) return "";
    if (!names.has(name)) names.set(name, names.size.toString(RADIX));
    return names.get(name) as string;
  };
  const encodeStates = (states: string | undefined, before: string | undefined): string => {
    if (states === undefined) return NO_STATE;
    if (states === before) return "";
    const old = before?.split(STATE_SEPARATOR) ?? [];
    const parts = states.split(STATE_SEPARATOR);
    return parts.map((state, index) => (parts.length > 1 && state === old[index] ? "" : encodeName(state))).join(".");
  };

  let time = 0;
  let state: string | undefined;
  const rows = timeline.map((entry) => {
    const gap = entry.afterGap ? GAP : "";
    if (isInHistory(entry)) return gap;
    const { event, from, to, outcome, stayed, by, reason } = entry;
    const at = Date.parse(entry.at);
    const kind = outcome === "refused" ? "r" : stayed ? "a" : outcome ? "c" : "";
    const fields = [(at - time).toString(RADIX), encodeName(event), encodeStates(from, state), encodeStates(to, from)];
    [time, state] = [at, to];
    fields.push(kind, encodeName(by), encodeName(reason));
    return gap + withoutBlankEnd(fields).join(",");
  });
  const steps = withoutBlankEnd(rows).join(";");
  return steps ? { names: [...names.keys()], steps } : undefined;
}

/** Returns the whole timeline, oldest first. If the packed part is damaged, only `history` is returned. */
export function unpackHistory(packed: PackedHistory | undefined, history: readonly HistoryEntry[]): TimelineEntry[] {
  try {
    return packed ? unpack(packed, history) : [...history];
  } catch {
    return [...history];
  }
}

function unpack({ names, steps }: PackedHistory, history: readonly HistoryEntry[]): TimelineEntry[] {
  let characters = 0;
  const count = <T extends string | undefined>(text: T): T => {
    characters += (text?.length ?? 0) + 1;
    if (characters > MOST_CHARACTERS) throw new Error("The packed history is too large.");
    return text;
  };
  const decodeName = (code: string): string => count(required(names[Number.parseInt(code, RADIX)]));
  const decodeStates = (code: string, before: string | undefined): string | undefined => {
    if (code === NO_STATE) return undefined;
    if (code === "") return count(before);
    const old = before?.split(STATE_SEPARATOR) ?? [];
    const parts = code.split(".").map((part, index) => (part ? decodeName(part) : count(required(old[index]))));
    return parts.join(STATE_SEPARATOR);
  };

  let time = 0;
  let state: string | undefined;
  let taken = 0;
  const timeline = steps.split(";", MOST_ROWS).map((row): TimelineEntry => {
    const afterGap = row.startsWith(GAP);
    const text = afterGap ? row.slice(GAP.length) : row;
    if (text === "") return afterGap ? { ...required(history[taken++]), afterGap } : required(history[taken++]);
    const [delay = "", event = "", left = "", entered = "", kind = "", by, reason] = text.split(",");
    const from = decodeStates(left, state);
    time += Number.parseInt(delay, RADIX);
    state = required(decodeStates(entered, from));
    const entry: TimelineEntry = { at: new Date(time).toISOString(), event: decodeName(event), from, to: state };
    if (kind) Object.assign(entry, KINDS[kind]);
    if (by) entry.by = decodeName(by);
    if (reason) entry.reason = decodeName(reason);
    if (afterGap) entry.afterGap = true;
    return entry;
  });
  return [...timeline, ...history.slice(taken)];
}

function required<T>(value: T | undefined): T {
  if (value === undefined) throw new Error("The packed history is damaged.");
  return value;
}

function withoutBlankEnd(texts: readonly string[]): string[] {
  return texts.slice(0, texts.findLastIndex((text) => text !== "") + 1);
}
