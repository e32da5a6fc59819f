import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseAllDocuments,
  type ScalarTag,
  visit,
} from "yaml";
import { messageOf } from "../errors.ts";
import { parseJson } from "./json-text.ts";

/** One document of a YAML text. */
export interface YamlDocument {
  value: unknown;
  /** The line on which the field at `path` begins. If there is no such field, the line of the nearest one around it. */
  findLine(path: readonly PropertyKey[]): number;
}

export interface YamlOptions {
  /** Makes the error to throw. `problem` has no full stop and quotes no value, since a value may be a secret. */
  createError(this: void, problem: string, line: number): Error;
  /** Lets the last of several equal keys win. By default a repeated key is an error. */
  allowRepeatedKeys?: boolean;
  /** Ignores a tag such as `!unsafe`, and keeps its value. By default an unknown tag is an error. */
  allowUnknownTags?: boolean;
  /** Reads an integer that a number would change as a `bigint`, as `parseJson` does. By default it is rounded. */
  exactIntegers?: boolean;
}

type ThrowAt = (offset: number | undefined, problem: string) => never;

/** The limit for one document. The library searches all anchors for each alias, so the time grows with the square. */
const MAX_ALIASES = 2000;

const INTEGER = /^[-+]?(?:0[0-7_]*|[1-9][\d_]*|0b_*[01][01_]*|0o[0-7]+|0x_*[\da-fA-F][\da-fA-F_]*)$/;

/**
 * Reads YAML or JSON as kubectl does, and skips empty documents. A document's error is thrown only when the iteration
 * reaches that document.
 */
export function* parseYaml(text: string, options: YamlOptions): Iterable<YamlDocument> {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number = 0): number => lineCounter.linePos(offset).line;
  const throwAt: ThrowAt = (offset, problem) => {
    throw options.createError(problem, lineAt(offset));
  };
  const documents = parseAllDocuments(text.replace(/\r\n?/g, "\n"), {
    lineCounter,
    merge: true,
    customTags: (tags) => [...defineKubernetesScalars(options), ...tags],
    prettyErrors: false,
    // The library's own check compares each key with every other. `checkNodes` does it in linear time.
    uniqueKeys: false,
  });
  for (const document of documents) {
    checkSyntax(document, options, throwAt);
    checkNodes(document, options, throwAt);
    let value: unknown;
    try {
      value = document.toJS();
    } catch (error) {
      throwAt(findOffset(document.contents, []), messageOf(error));
    }
    if (value !== null) yield { value, findLine: (path) => lineAt(findOffset(document.contents, path)) };
  }
}

/** The scalars that Kubernetes reads differently from YAML 1.2. Unlike in YAML 1.1, dates and `12:30` stay text. */
function defineKubernetesScalars({ exactIntegers }: YamlOptions): ScalarTag[] {
  return [
    defineScalar("bool", /^(?:[yY]|[yY]es|YES|[oO]n|ON)$/, () => true),
    defineScalar("bool", /^(?:[nN]|[nN]o|NO|[oO]ff|OFF)$/, () => false),
    defineScalar("int", INTEGER, (text) => (exactIntegers ? parseJson : Number)(toDecimal(text))),
    defineScalar("float", /^[-+]?\d[\d_]*\.[\d_]*(?:[eE][-+]?\d+)?$/, (text) => Number(text.replaceAll("_", ""))),
  ];
}

function defineScalar(type: string, test: RegExp, resolve: (text: string) => unknown): ScalarTag {
  return { tag: `tag:yaml.org,2002:${type}`, default: true, test, resolve };
}

function toDecimal(text: string): string {
  // A leading zero means octal, as in the file mode 0644.
  const magnitude = BigInt(text.replace(/[-+_]/g, "").replace(/^0(?=\d)/, "0o"));
  return String(text.startsWith("-") ? -magnitude : magnitude);
}

function checkSyntax({ errors, warnings }: Document, { allowUnknownTags }: YamlOptions, throwAt: ThrowAt): void {
  const error = errors[0] ?? warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED" && !allowUnknownTags);
  if (!error) return;
  throwAt(error.pos[0], error.code === "RESOURCE_EXHAUSTION" ? "it is nested too deeply" : stripSource(error.message));
}

/** The library's messages end with the offending text, after a colon, a quote, `\` or `!`. This cuts that text off. */
function stripSource(message: string): string {
  return message.replace(/(?<=closing )["']/, "").replace(/(: | ["\\!]).*|\.$/s, "");
}

/** Refuses the aliases and keys that have no JSON form. */
function checkNodes(document: Document, { allowRepeatedKeys }: YamlOptions, throwAt: ThrowAt): void {
  let aliases = 0;
  const anchors = new Map<string | undefined, Node>();
  visit(document, {
    Value: (_, node) => void anchors.set(node.anchor, node),
    Alias(_, { source, range }, ancestors) {
      const target = anchors.get(source);
      if (++aliases > MAX_ALIASES) throwAt(range?.[0], `there are over ${MAX_ALIASES} aliases`);
      if (!target) throwAt(range?.[0], "an alias has no anchor. Put text that begins with * in quotes");
      if (ancestors.includes(target)) throwAt(range?.[0], "an alias refers to the value that contains it");
    },
    Map(_, map) {
      anchors.set(map.anchor, map);
      const seen = new Set<string>();
      for (const { key } of map.items) {
        if (!isScalar(key)) throwAt(map.range?.[0], "a key must be text. Templates such as {{ … }} are not filled in");
        // The merge key `<<` is a symbol, and may be repeated.
        if (allowRepeatedKeys || typeof key.value === "symbol") continue;
        const name = String(key.value);
        if (seen.has(name)) throwAt(key.range?.[0], `the key "${name}" is repeated. Remove one, or add a missing ---`);
        seen.add(name);
      }
    },
  });
}

function findOffset(node: unknown, [step, ...rest]: readonly PropertyKey[]): number {
  const start = isNode(node) ? (node.range?.[0] ?? 0) : 0;
  if (isSeq(node) && typeof step === "number") return findOffset(node.items[step], rest) || start;
  if (!isMap(node) || step === undefined) return start;
  const keys = node.items.map(({ key }) => (isScalar(key) ? String(key.value) : ""));
  const name = String(step);
  // Go matches the names of fields in any case, so a caller's path may be spelt differently from the file.
  const index = keys.includes(name)
    ? keys.indexOf(name)
    : keys.findIndex((key) => key.toLowerCase() === name.toLowerCase());
  const pair = node.items[index];
  return pair ? findOffset(rest.length > 0 ? pair.value : pair.key, rest) || start : start;
}
