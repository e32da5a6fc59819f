import { readFile, stat } from "node:fs/promises";
import { messageOf } from "kubactor";
import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseAllDocuments, type Tags } from "yaml";
import type { z } from "zod";
import { isRecord } from "../objects.ts";
import type { Places } from "./paths.ts";
import { type Watch, watchIn } from "./schema.ts";

const SIZE_LIMIT = 1024 * 1024;
const SHOWN_FAULTS = 5;
const TYPES: Record<string, string> = {
  string: "text",
  boolean: "true or false",
  number: "a whole number",
  int: "a whole number",
  array: "a list",
};

/**
 * Throws one error that names the line, the entry and the cause of each fault.
 * With `warn`, an unknown field is reported there and is no fault, as upstream ignores it.
 */
export async function readWatches(file: string, places: Places, warn?: (message: string) => void): Promise<Watch[]> {
  const lineCounter = new LineCounter();
  const text = expand(await textOf(file), places.env);
  const documents = parseAllDocuments(text, {
    version: "1.1",
    customTags: withoutTimes,
    lineCounter,
    prettyErrors: false,
  });
  const at = (offset: number): string => `${file}, line ${lineCounter.linePos(offset).line}`;
  const [strict, lenient] = [watchIn(places, "refuse"), watchIn(places, "ignore")];
  const watches: Watch[] = [];
  const faults: string[] = [];
  const warnings: string[] = [];
  const entryOfKind = new Map<string, number>();
  let number = 0;

  for (const document of documents) {
    for (const [index, entry] of entriesOf(document, at).entries()) {
      const kind = isRecord(entry) && typeof entry.kind === "string" ? ` (${entry.kind})` : "";
      const label = `entry ${++number}${kind}`;
      const fault = (path: PropertyKey[], message: string, list: string[] = faults): void => {
        const field = path.length > 0 ? `: ${path.join(".")}` : "";
        list.push(`${at(offsetOf(document.contents, [index, ...path]))}: ${label}${field} ${message}.`);
      };
      const { data: watch, error } = lenient.safeParse(entry, { error: wordsFor });
      for (const issue of strict.safeParse(entry).error?.issues ?? []) {
        for (const key of issue.code === "unrecognized_keys" ? issue.keys : []) {
          // In an entry that has a fault, a misspelt field may well be its cause.
          fault([...issue.path, key], "is not a known field. Correct or remove it", warn && watch ? warnings : faults);
        }
      }
      for (const issue of error?.issues ?? []) fault(issue.path, issue.message);
      if (!watch) continue;
      // Every version of a kind shows the same objects, and each object has one status.
      const earlier = entryOfKind.get(`${watch.group} ${watch.kind}`);
      if (earlier) fault([], `has the same group and kind as entry ${earlier}. Keep one of them`);
      entryOfKind.set(`${watch.group} ${watch.kind}`, number);
      watches.push(watch);
    }
  }
  if (faults.length > SHOWN_FAULTS) faults.splice(SHOWN_FAULTS, Infinity, `And ${faults.length - SHOWN_FAULTS} more.`);
  if (faults.length > 0) throw new Error(faults.join("\n"));
  if (watches.length === 0) {
    throw new Error(`${file} has no entry. Add one with a version, a kind, and a playbook or role.`);
  }
  for (const warning of warnings) warn?.(warning);
  return watches;
}

async function textOf(file: string): Promise<string> {
  try {
    if ((await stat(file)).size > SIZE_LIMIT) throw new Error("it is larger than 1 MiB");
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(file)).replace(/\r\n?/g, "\n");
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const known: Record<string, string> = {
      ENOENT: "there is no such file. Name it with --watches-file",
      ERR_ENCODING_INVALID_ENCODED_DATA: "it is not UTF-8. Save it in that encoding",
    };
    throw new Error(`Cannot read the watches file ${file}: ${known[code ?? ""] ?? messageOf(error)}.`);
  }
}

function expand(text: string, env: NodeJS.ProcessEnv): string {
  return text.replace(/\$(?:\{(\w+)\}|([A-Za-z_]\w*))/g, (_, braced?: string, bare?: string) => {
    const name = braced ?? bare ?? "";
    return (Object.hasOwn(env, name) ? env[name] : undefined) ?? `\${${name}}`;
  });
}

/** YAML 1.1 would turn `2030-01-01` and `12:30` into a date and a number. Kubernetes' reader leaves them text. */
function withoutTimes(tags: Tags): Tags {
  return tags.filter((tag) => typeof tag === "string" || !(tag.tag.endsWith(":timestamp") || tag.format === "TIME"));
}

function entriesOf(document: Document.Parsed, at: (offset: number) => string): unknown[] {
  const [fault] = document.errors;
  if (fault) throw new Error(`${at(fault.pos[0])}: this is not valid YAML. ${fault.message}.`);
  const start = at(offsetOf(document.contents, []));
  let entries: unknown;
  try {
    entries = document.toJS() ?? [];
    // An alias may lead back to its own anchor.
    JSON.stringify(entries);
  } catch (error) {
    throw new Error(`${start}: this document cannot be read. ${messageOf(error).split("\n")[0]}.`);
  }
  if (!Array.isArray(entries)) throw new Error(`${start}: the file must be a list. Begin each entry with "- ".`);
  return entries;
}

/** Where the field at `path` begins, or else the nearest one around it. */
function offsetOf(node: unknown, [step, ...rest]: PropertyKey[]): number {
  const own = isNode(node) ? (node.range?.[0] ?? 0) : 0;
  if (isSeq(node) && typeof step === "number") return offsetOf(node.items[step], rest) || own;
  const isStep = (key: unknown): boolean =>
    isScalar(key) && String(key.value).toLowerCase() === String(step).toLowerCase();
  const pair = isMap(node) && step !== undefined ? node.items.find(({ key }) => isStep(key)) : undefined;
  return pair ? offsetOf(rest.length > 0 ? pair.value : pair.key, rest) : own;
}

function wordsFor(issue: z.core.$ZodRawIssue): string {
  if (issue.code === "invalid_type") {
    return issue.input === undefined ? "is missing" : `must be ${TYPES[issue.expected] ?? "a map"}`;
  }
  if (issue.code === "invalid_value") return `must be one of ${issue.values.join(", ")}`;
  if (issue.code === "too_small") return `must be at least ${issue.minimum}`;
  return issue.code === "invalid_key" ? "is not a valid key" : "is not a valid value";
}
