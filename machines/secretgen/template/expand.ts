import { type Budget, render } from "../jsonpath/evaluate.ts";
import { type TemplateToken, splitAtBraces, LimitError, type TemplateNode, parseTemplate } from "../jsonpath/parse.ts";

/** Replaces the JSONPath expressions in a text with their values from `inputs`. */
export function expandExpressions(text: string, inputs: object, budget: Budget): string {
  return render(parseText(text), inputs, { budget });
}

/** Whether the text has no expression, and so expands to itself. */
export function isPlain(text: string): boolean {
  return !text.includes("$(") && !text.includes("{");
}

/**
 * secretgen-controller passes the whole text to JSONPath, so braces hold expressions too. If the text parses that way,
 * that reading is kept, so that an existing Secret keeps its value. If it does not, as with JSON, braces are text.
 */
function parseText(text: string): TemplateNode[] {
  const tokens = splitAtDollars(text);
  if (tokens.some((token) => typeof token === "string" && token.includes("{"))) {
    try {
      const braced = splitAtBraces(
        tokens.map((token) => (typeof token === "string" ? token : `{${token.expression}}`)).join(""),
      );
      // Empty braces would print all the inputs, which nobody can have meant.
      if (braced.every((token) => typeof token === "string" || token.expression.trim())) return parseTemplate(braced);
    } catch (error) {
      if (error instanceof LimitError) throw error;
    }
  }
  return parseTemplate(tokens);
}

/** Splits the text at each balanced `$( … )`. It takes linear time, however many brackets are left unclosed. */
function splitAtDollars(text: string): TemplateToken[] {
  const closers = new Map<number, number>();
  const open: number[] = [];
  for (const { 0: bracket, index } of text.matchAll(/[()]/g)) {
    if (bracket === "(") open.push(index);
    else closers.set(open.pop() ?? -1, index);
  }
  const tokens: TemplateToken[] = [];
  let at = 0;
  for (const { index } of text.matchAll(/\$\(/g)) {
    const close = closers.get(index + 1);
    if (index < at || close === undefined) continue;
    tokens.push(text.slice(at, index), { expression: text.slice(index + 2, close) });
    at = close + 1;
  }
  return [...tokens, text.slice(at)];
}
