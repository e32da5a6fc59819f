import { toInt64 } from "../go-json.ts";

/** One step of a JSONPath expression, which maps the values selected so far to the next ones. */
export type JsonPathStep =
  | { type: "field"; name: string }
  | { type: "wildcard" | "descend" }
  /** A `bigint` is Go's `int64`. A `number` is its `float64`, even if it is whole. */
  | { type: "literal"; value: string | bigint | number | boolean }
  /** A single index, such as `[2]`, has `single` set and no `end`. */
  | { type: "slice"; start: number | undefined; end: number | undefined; stride: number | undefined; single: boolean }
  | { type: "union"; branches: JsonPathStep[][] }
  /** A filter with no operator tests whether `left` exists. */
  | { type: "filter"; left: JsonPathStep[]; operator?: string; right?: JsonPathStep[] };

/** A part of a parsed template: literal text, an expression to print, or a loop. */
export type TemplateNode = string | { print: JsonPathStep[] } | { range: JsonPathStep[]; body: TemplateNode[] };

/** A part of a template before parsing: literal text, or the source of an expression. */
export type TemplateToken = string | { expression: string };

export const LONGEST_EXPRESSION = 4096;
export const DEEPEST = 16;

export class LimitError extends Error {}

/** Splits a template as kubectl does, where each expression is in braces. */
export function splitAtBraces(template: string): TemplateToken[] {
  const tokens: TemplateToken[] = [];
  for (let at = 0; at < template.length; ) {
    const open = template.indexOf("{", at);
    tokens.push(template.slice(at, open < 0 ? undefined : open));
    if (open < 0) break;
    // Only the grammar can tell a closing brace from one in quotes.
    const parser = new ExpressionParser(template.slice(open + 1, open + 2 + LONGEST_EXPRESSION), 0);
    parser.keywordAndSteps();
    if (!parser.take(/\}/y)) throw new Error("unclosed action");
    tokens.push({ expression: template.slice(open + 1, open + parser.position) });
    at = open + 1 + parser.position;
  }
  return tokens;
}

/** Parses each expression, and nests what lies between `range` and `end`. */
export function parseTemplate(tokens: readonly TemplateToken[]): TemplateNode[] {
  const top: TemplateNode[] = [];
  const open = [top];
  for (const token of tokens) {
    const nodes = open.at(-1) as TemplateNode[];
    if (typeof token === "string") {
      nodes.push(token);
      continue;
    }
    if (token.expression.length > LONGEST_EXPRESSION) {
      throw new LimitError(`an expression is longer than ${LONGEST_EXPRESSION} characters`);
    }
    const parser = new ExpressionParser(token.expression, 0);
    const [keyword, steps] = parser.keywordAndSteps();
    parser.expectEnd();
    if (keyword === "range") {
      const body: TemplateNode[] = [];
      nodes.push({ range: steps, body });
      if (open.push(body) > DEEPEST + 1) throw new LimitError(`ranges are nested more than ${DEEPEST} deep`);
    } else if (keyword !== "end") nodes.push({ print: steps });
    else if (open.length > 1) open.pop();
    else throw new Error("not in range, nothing to end");
  }
  return top;
}

const NAME = /(?:\\.|[^\s.,[\]$@{}])*/sy;
const FILTER = /\[\?\(((?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[^)"'\n])*)\)/y;
const QUOTED = /"((?:\\.|[^"\\\n])*)"|'((?:\\.|[^'\\\n])*)'/y;
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** Parses one JSONPath expression. Its error messages are kubectl's. */
class ExpressionParser {
  position: number = 0;
  readonly #text: string;
  readonly #depth: number;

  constructor(text: string, depth: number) {
    if (depth > DEEPEST) throw new LimitError(`an expression is nested more than ${DEEPEST} deep`);
    this.#text = text;
    this.#depth = depth;
  }

  /** Matches a sticky pattern at the current position, and advances past the match. */
  take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.position;
    const match = pattern.exec(this.#text);
    if (match) this.position = pattern.lastIndex;
    return match;
  }

  expectEnd(): void {
    if (this.position < this.#text.length) throw this.#unrecognized();
  }

  keywordAndSteps(): [string | undefined, JsonPathStep[]] {
    return [this.take(/ *(range|end)(?![^\s.,[\]$@{}])/y)?.[1], this.#steps()];
  }

  /** Parses steps up to the end of the text, or up to a closing brace. */
  #steps(): JsonPathStep[] {
    const steps: JsonPathStep[] = [];
    while (this.take(/[ @$]*/y) && this.position < this.#text.length && this.#text[this.position] !== "}") {
      steps.push(...this.#next(steps.at(-1)));
    }
    return steps;
  }

  #inner(text: string): JsonPathStep[] {
    const parser = new ExpressionParser(text, this.#depth + 1);
    const steps = parser.#steps();
    parser.expectEnd();
    return steps;
  }

  #next(last: JsonPathStep | undefined): JsonPathStep[] {
    if (this.#text.startsWith("[?(", this.position)) return [this.#filter()];
    if (this.take(/\.\./y)) {
      if (last?.type === "descend") throw new Error("invalid multiple recursive descent");
      return [{ type: "descend" }, ...(this.take(/(?=[\p{L}\p{Nd}_])/uy) ? [this.#field()] : [])];
    }
    if (this.take(/\./y)) return [this.#field()];
    if (this.take(/\[/y)) return this.#brackets();
    if (this.take(/(?=["'])/y)) return [this.#quoted()];

    const [number] = this.take(/[-+\d][\d.]*/y) ?? [];
    if (number !== undefined) {
      if (Number.isNaN(Number(number))) throw new Error(`cannot parse number ${number}`);
      const integer = number.includes(".") ? undefined : toInt64(BigInt(number));
      return [{ type: "literal", value: integer ?? Number(number) }];
    }
    if (!this.take(/(?=[\p{L}_])/uy)) throw this.#unrecognized();
    const [word] = this.take(NAME) as RegExpExecArray;
    if (word !== "true" && word !== "false") throw new Error(`unrecognized identifier ${word}`);
    return [{ type: "literal", value: word === "true" }];
  }

  #field(): JsonPathStep {
    const [name] = this.take(NAME) as RegExpExecArray;
    return name === "*" ? { type: "wildcard" } : { type: "field", name: name.replaceAll("\\", "") };
  }

  #brackets(): JsonPathStep[] {
    const [, text] = this.take(/([^\]\n]*)\]/y) ?? [];
    if (text === undefined) throw new Error("unterminated array");
    if (text.includes(",")) {
      return [{ type: "union", branches: text.split(",").map((branch) => this.#inner(`[${branch.trim()}]`)) }];
    }
    // A quoted name is read as a path, so a dot in it needs a backslash.
    if (/^'[^']*'$/.test(text)) return this.#inner(`.${text.slice(1, -1)}`);
    const bounds = /^(-?\d+)?(?::(-?\d+)?)?(?::(-?\d+)?)?$/.exec(text === "*" ? ":" : text);
    if (!bounds) throw new Error(`invalid array index ${text}`);
    const [start, end, stride] = bounds.slice(1).map((bound) => (bound === undefined ? undefined : Number(bound)));
    return [{ type: "slice", start, end, stride, single: !bounds[0].includes(":") }];
  }

  #filter(): JsonPathStep {
    const [, text] = this.take(FILTER) ?? [];
    if (text === undefined) throw new Error("unterminated filter");
    if (!this.take(/\]/y)) throw new Error("unclosed array expect ]");
    const [, left, operator, right = ""] = /^([^!<>=]+)([!<>=]+)(.+)$/.exec(text) ?? [];
    if (left === undefined) return { type: "filter", left: this.#inner(text) };
    return { type: "filter", left: this.#inner(left), operator, right: this.#inner(right) };
  }

  #quoted(): JsonPathStep {
    const match = this.take(QUOTED);
    if (!match) throw new Error("unterminated quoted string");
    const value = (match[1] ?? match[2] ?? "").replace(
      /\\(x\p{AHex}{2}|u\p{AHex}{4}|[0-3][0-7]{2}|.)/gu,
      (_, code: string) => {
        if (code.length > 2) {
          return String.fromCharCode(/^\d/.test(code) ? Number.parseInt(code, 8) : Number.parseInt(code.slice(1), 16));
        }
        if (Object.hasOwn(ESCAPES, code)) return ESCAPES[code] as string;
        if (code !== "\\" && code !== match[0][0]) throw new Error(`unquote string ${match[0]} error invalid syntax`);
        return code;
      },
    );
    return { type: "literal", value };
  }

  #unrecognized(): Error {
    const code = this.#text.codePointAt(this.position) as number;
    if (code === 10 || code === 13) return new Error("unclosed action");
    const number = code.toString(16).toUpperCase().padStart(4, "0");
    return new Error(`unrecognized character in action: U+${number} '${String.fromCodePoint(code)}'`);
  }
}
