import { readFile, stat } from "node:fs/promises";
import { messageOf } from "kubactor";
import { parseYaml } from "kubactor/operands";
import type { z } from "zod";
import { isRecord } from "../objects.ts";
import type { Places } from "./paths.ts";
import { type WatchEntry, createWatchSchema } from "./schema.ts";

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
 * Reads and checks an Ansible operator's `watches.yaml`. It throws one error that names the line, the entry and the
 * cause of each fault. If `warn` is given, an unknown field is only reported there, since operator-sdk ignores it.
 */
export async function readWatches(
  file: string,
  places: Places,
  warn?: (message: string) => void,
): Promise<WatchEntry[]> {
  const text = expandVariables(await readText(file), places.env);
  const at = (line: number): string => `${file}, line ${line}`;
  const createError = (problem: string, line: number): Error =>
    new Error(`${at(line)}: this is not valid YAML: ${problem}.`);
  const [strict, lenient] = [createWatchSchema(places, "refuse"), createWatchSchema(places, "ignore")];
  const watches: WatchEntry[] = [];
  const faults: string[] = [];
  const warnings: string[] = [];
  const entryOfKind = new Map<string, number>();
  let number = 0;

  for (const document of parseYaml(text, { createError, allowUnknownTags: true, exactIntegers: true })) {
    if (!Array.isArray(document.value)) {
      throw new Error(`${at(document.findLine([]))}: the file must be a list. Begin each entry with "- ".`);
    }
    for (const [index, entry] of (document.value as unknown[]).entries()) {
      const kind = isRecord(entry) && typeof entry.kind === "string" ? ` (${entry.kind})` : "";
      const label = `entry ${++number}${kind}`;
      const fault = (path: PropertyKey[], message: string, list: string[] = faults): void => {
        const field = path.length > 0 ? `: ${path.join(".")}` : "";
        list.push(`${at(document.findLine([index, ...path]))}: ${label}${field} ${message}.`);
      };
      const { data: watch, error } = lenient.safeParse(entry, { error: describeIssue });
      for (const issue of strict.safeParse(entry).error?.issues ?? []) {
        for (const key of issue.code === "unrecognized_keys" ? issue.keys : []) {
          // In an entry that has a fault, a misspelt field may well be its cause.
          fault([...issue.path, key], "is not a known field. Correct or remove it", warn && watch ? warnings : faults);
        }
      }
      for (const issue of error?.issues ?? []) fault(issue.path, issue.message);
      if (!watch) continue;
      // All versions of a kind serve the same objects, so two entries would write the same status.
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

async function readText(file: string): Promise<string> {
  try {
    if ((await stat(file)).size > SIZE_LIMIT) throw new Error("it is larger than 1 MiB");
    return new TextDecoder("utf-8", { fatal: true }).decode(await readFile(file));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const known: Record<string, string> = {
      ENOENT: "there is no such file. Name it with --watches-file",
      ERR_ENCODING_INVALID_ENCODED_DATA: "it is not UTF-8. Save it in that encoding",
    };
    throw new Error(`Cannot read the watches file ${file}: ${known[code ?? ""] ?? messageOf(error)}.`);
  }
}

/** Replaces `$NAME` and `${NAME}` from the environment. A variable that is not set is left as `${NAME}`. */
function expandVariables(text: string, env: NodeJS.ProcessEnv): string {
  return text.replace(/\$(?:\{(\w+)\}|([A-Za-z_]\w*))/g, (_, braced?: string, bare?: string) => {
    const name = braced ?? bare ?? "";
    return (Object.hasOwn(env, name) ? env[name] : undefined) ?? `\${${name}}`;
  });
}

function describeIssue(issue: z.core.$ZodRawIssue): string {
  if (issue.code === "invalid_type") {
    return issue.input === undefined ? "is missing" : `must be ${TYPES[issue.expected] ?? "a map"}`;
  }
  if (issue.code === "invalid_value") return `must be one of ${issue.values.join(", ")}`;
  if (issue.code === "too_small") return `must be at least ${issue.minimum}`;
  return issue.code === "invalid_key" ? "is not a valid key" : "is not a valid value";
}
