import { type Budget, render } from "../jsonpath/evaluate.ts";
import { type Cut, cutAtBraces, LimitError, type Piece, parseTemplate } from "../jsonpath/parse.ts";

/** Replaces the JSONPath expressions in a text with their values from `inputs`. */
export function expand(text: string, inputs: object, budget: Budget): string {
  return render(piecesOf(text), inputs, { budget });
}

/** Whether the text has no expression, and so expands to itself. */
export function isPlain(text: string): boolean {
  return !text.includes("$(") && !text.includes("{");
}

/**
 * secretgen-controller passes the whole text to JSONPath, so braces hold expressions too. If the text parses that way,
 * that reading is kept, so that an existing Secret keeps its value. If it does not, as with JSON, braces are text.
 */
function piecesOf(text: string): Piece[] {
  const cuts = cutAtDollars(text);
  if (cuts.some((cut) => typeof cut === "string" && cut.includes("{"))) {
    try {
      const braced = cutAtBraces(cuts.map((cut) => (typeof cut === "string" ? cut : `{${cut.expression}}`)).join(""));
      // Empty braces would print all the inputs, which nobody can have meant.
      if (braced.every((cut) => typeof cut === "string" || cut.expression.trim())) return parseTemplate(braced);
    } catch (error) {
      if (error instanceof LimitError) throw error;
    }
  }
  return parseTemplate(cuts);
}

/** Splits the text at each balanced `$( … )`. It takes linear time, however many brackets are left unclosed. */
function cutAtDollars(text: string): Cut[] {
  const closers = new Map<number, number>();
  const open: number[] = [];
  for (const { 0: bracket, index } of text.matchAll(/[()]/g)) {
    if (bracket === "(") open.push(index);
    else closers.set(open.pop() ?? -1, index);
  }
  const cuts: Cut[] = [];
  let at = 0;
  for (const { index } of text.matchAll(/\$\(/g)) {
    const close = closers.get(index + 1);
    if (index < at || close === undefined) continue;
    cuts.push(text.slice(at, index), { expression: text.slice(index + 2, close) });
    at = close + 1;
  }
  return [...cuts, text.slice(at)];
}
