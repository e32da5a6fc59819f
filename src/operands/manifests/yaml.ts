import { type Document, isScalar, LineCounter, type Node, parseAllDocuments, type ScalarTag, visit } from "yaml";
import { toJson } from "../../core/checkpoint/json.ts";
import { messageOf, TerminalError } from "../../resource/errors.ts";

/** One document that is not empty. */
export interface Parsed {
  value: unknown;
  /** `file:line` of the value at this path, or of the nearest one around it. */
  placeOf(path: readonly PropertyKey[]): string;
}

/** In one document. The library searches all anchors for each. */
const MOST_ALIASES = 2000;

function scalar(type: string, test: RegExp, resolve: (text: string) => unknown): ScalarTag {
  return { tag: `tag:yaml.org,2002:${type}`, default: true, test, resolve };
}

/** Where Kubernetes departs from YAML 1.2. All of 1.1 would go too far: dates and `12:30` stay text there. */
const KUBERNETES: ScalarTag[] = [
  scalar("bool", /^(?:[yY]|[yY]es|YES|[oO]n|ON)$/, () => true),
  scalar("bool", /^(?:[nN]|[nN]o|NO|[oO]ff|OFF)$/, () => false),
  scalar("int", /^[-+]?0[0-7_]+$/, (text) => Number.parseInt(text.replaceAll("_", ""), 8)),
  scalar("int", /^[-+]?[1-9]\d*_[\d_]*$/, (text) => Number(text.replaceAll("_", ""))),
];

/** Reads YAML or JSON as kubectl does. An error names the file and line, and quotes no value, which may be a secret. */
export function parseYaml(content: Uint8Array, file: string): Parsed[] {
  const lineCounter = new LineCounter();
  const at = (offset: number = 0): string => `${file}:${lineCounter.linePos(offset).line}`;
  const documents = parseAllDocuments(textOf(content, file), {
    lineCounter,
    merge: true,
    customTags: (tags) => [...KUBERNETES, ...tags],
    prettyErrors: false,
    // The library's own test compares each key with every other.
    uniqueKeys: false,
  });
  return documents.flatMap((document): Parsed[] => {
    const fault = document.errors[0] ?? document.warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
    if (fault?.code === "RESOURCE_EXHAUSTION") throw new TerminalError(`${at(fault.pos[0])}: it is nested too deeply.`);
    if (fault) throw new TerminalError(`${at(fault.pos[0])}: ${withoutSource(fault.message)}.`);
    const placeOf = (path: readonly PropertyKey[]): string => {
      const node = document.getIn(path, true) as Node | undefined;
      return node?.range || path.length === 0 ? at(node?.range?.[0]) : placeOf(path.slice(0, -1));
    };
    checkNodes(document, at);
    try {
      const value = toJson(document.toJS(), "the document");
      return value === null ? [] : [{ value, placeOf }];
    } catch (error) {
      throw new TerminalError(`${placeOf([])}: ${messageOf(error)}.`);
    }
  });
}

/** The library's messages end with the text that they are about, after a colon, a quote or a sign of YAML's. */
function withoutSource(message: string): string {
  return message.replace(/(?<=closing )["']/, "").replace(/(: | ["\\!]).*|\.$/s, "");
}

function textOf(content: Uint8Array, file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(content).replace(/\r\n?/g, "\n");
  } catch {
    throw new TerminalError(`${file} is not UTF-8 text. Save it in that encoding.`);
  }
}

function checkNodes(document: Document, at: (offset?: number) => string): void {
  let aliases = 0;
  const anchors = new Set<string | undefined>();
  visit(document, {
    Value: (_, { anchor }) => void anchors.add(anchor),
    Alias(_, { source, range }) {
      if (++aliases > MOST_ALIASES) {
        throw new TerminalError(`${at(range?.[0])}: there are over ${MOST_ALIASES} aliases.`);
      }
      if (anchors.has(source)) return;
      throw new TerminalError(`${at(range?.[0])}: an alias has no anchor. Put text that begins with * in quotes.`);
    },
    Map(_, { items, range, anchor }) {
      anchors.add(anchor);
      const seen = new Set<string>();
      for (const { key } of items) {
        if (!isScalar(key)) {
          throw new TerminalError(
            `${at(range?.[0])}: a key must be text. Templates such as {{ … }} are not filled in.`,
          );
        }
        if (typeof key.value === "symbol") continue;
        const name = String(key.value);
        if (seen.has(name)) {
          throw new TerminalError(`${at(key.range?.[0])}: the key "${name}" is repeated. Is a --- missing?`);
        }
        seen.add(name);
      }
    },
  });
}
