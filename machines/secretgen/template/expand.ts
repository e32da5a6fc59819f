import { type Budget, render } from "../jsonpath/evaluate.ts";
import { type Cut, cutAtBraces, LimitError, type Piece, parseTemplate } from "../jsonpath/parse.ts";

export function expand(text: string, inputs: object, budget: Budget): string {
  return render(piecesOf(text), inputs, { budget });
}

/** Whether it expands to itself, whatever the inputs. */
export function isPlain(text: string): boolean {
  return !text.includes("$(") && !text.includes("{");
}

/**
 * secretgen-controller hands the whole text to JSONPath, so braces hold expressions too. Where that reading is
 * possible it is kept, since it decides an existing Secret's value. Where it is not, as in JSON, braces are text.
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

/** Each balanced `$( … )` is an expression. One pass finds them all, however many are left unclosed. */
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
