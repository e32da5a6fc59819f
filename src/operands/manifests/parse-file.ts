import { toJson } from "../../core/checkpoint/json.ts";
import { messageOf, TerminalError } from "../../resource/errors.ts";
import { parseYaml } from "../../resource/formats/yaml.ts";
import { isRecord } from "../../resource/object.ts";

/** One document of a file, or one item of a `List` in it. */
export interface FileDocument {
  value: unknown;
  /** `file:line` of the field at this path, or of the nearest one around it. */
  locate(path: readonly PropertyKey[]): string;
}

/** Beyond this depth `toJson` refuses a value. */
const MAX_DEPTH = 64;

/** Parses a YAML or JSON file. An error names the file and line, and quotes no value, which may be a secret. */
export function parseFile(content: Uint8Array, file: string): FileDocument[] {
  const createError = (problem: string, line: number): Error => new TerminalError(`${file}:${line}: ${problem}.`);
  return Array.from(
    parseYaml(decodeText(content, file), { createError, exactIntegers: true }),
    (document): FileDocument => {
      try {
        return {
          value: normalize(document.value, "the document", 0),
          locate: (path) => `${file}:${document.findLine(path)}`,
        };
      } catch (error) {
        throw createError(messageOf(error), document.findLine([]));
      }
    },
  );
}

/** Replaces a `List`, such as `kubectl get -o yaml` prints, with its items. Any other document is returned alone. */
export function expandLists(document: FileDocument): FileDocument[] {
  const { value } = document;
  if (!isRecord(value) || !String(value.kind).endsWith("List") || !Array.isArray(value.items)) return [document];
  return value.items.flatMap((item: unknown, index) =>
    expandLists({ value: item, locate: (path) => document.locate(["items", index, ...path]) }),
  );
}

function decodeText(content: Uint8Array, file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(content);
  } catch {
    throw new TerminalError(`${file} is not UTF-8 text. Save it in that encoding.`);
  }
}

/** Sorts the keys and refuses what JSON cannot hold, as `toJson` does, but keeps a `bigint`. */
function normalize(value: unknown, place: string, depth: number): unknown {
  if (typeof value === "bigint") return value;
  if (depth <= MAX_DEPTH && Array.isArray(value)) {
    return value.map((item, index) => normalize(item, `${place}[${index}]`, depth + 1));
  }
  if (depth <= MAX_DEPTH && isRecord(value) && Object.getPrototypeOf(value) === Object.prototype) {
    const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
    return Object.fromEntries(entries.map(([key, member]) => [key, normalize(member, `${place}.${key}`, depth + 1)]));
  }
  return toJson(value, place, depth);
}
