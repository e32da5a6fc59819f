import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { DevProblem } from "../../../visualizations/protocol/diagnostics.ts";
import { findThrowSite, messageOf, shorten } from "../../resource/errors.ts";

/** Matches the name of a file that may be part of a controller. */
export const SOURCE: RegExp = /\.[cm]?[jt]s$/;

/** The parser puts the place of a syntax error at the end of its message. */
const PARSE_ERROR = /^ParseError: (?<message>.*?)\s+(?<file>\/[^\n]*):(?<line>\d+):\d+\s*$/s;
/** The errors about a name that a chart uses and does not define. The first group is that name. */
const UNKNOWN_NAMES: readonly RegExp[] = [
  /Child state (?:node )?'#?([^']+)' does not exist/,
  /Invalid target: "([^"]+)"/,
  /Initial state node "([^"]+)" not found/,
  /"([^"]+)", which (?:was not given to setup|is never sent)/,
];

interface Place {
  file: string;
  line: number;
}

/** Turns what stopped the controllers into a problem with the file and line to look at, as far as those can be found. */
export function locateError(thrown: unknown): DevProblem {
  // The loader's own error only adds the module's name and advice.
  const error = thrown instanceof Error && thrown.message.startsWith("Cannot load ") ? thrown.cause : thrown;
  const text = messageOf(error).split("\nRequire stack:")[0] ?? "";
  const syntax = PARSE_ERROR.exec(text)?.groups;
  const message = (syntax?.message ?? text).replace(/\s+/g, " ");
  const site = syntax ? { file: syntax.file as string, line: Number(syntax.line) } : findSite(error);
  if (!site) return { subject: "controllers", message };
  const { file, line } = findUnknownName(message, site) ?? site;
  const source = shorten(readLines(file)[line - 1]?.trim() ?? "", 200);
  return { subject: "controllers", message, file: relative(".", file), line, source };
}

function findSite(error: unknown): Place | undefined {
  const [, file, line] = /^(.*):(\d+)$/.exec(findThrowSite(error) ?? "") ?? [];
  return file === undefined ? undefined : { file, line: Number(line) };
}

/**
 * The stack of an error in a chart leads only to the call of `createMachine` or `defineController`. So this looks for
 * the name in quotes: from that call on, then above it, and then in the files beside it.
 */
function findUnknownName(message: string, site: Place): Place | undefined {
  const name = UNKNOWN_NAMES.map((pattern) => pattern.exec(message)?.[1]).find(Boolean);
  if (name === undefined) return undefined;
  const escaped = name.replace(/[^\w\s]/g, "\\$&");
  const quoted = new RegExp(`["'\`](?:#|[^"'\`\\s]*\\.)?${escaped}(?:\\.[^"'\`\\s]*)?["'\`]`);
  const listUses = (file: string): Place[] =>
    readLines(file).flatMap((text, index) => (quoted.test(text) ? { file, line: index + 1 } : []));
  const own = listUses(site.file);
  return own.find(({ line }) => line >= site.line) ?? own[0] ?? listSources(dirname(site.file)).flatMap(listUses)[0];
}

/** The files are being edited, so any of them may be gone. */
function readLines(file: string): string[] {
  try {
    return readFileSync(file, "utf8").split("\n");
  } catch {
    return [];
  }
}

function listSources(folder: string): string[] {
  try {
    return readdirSync(folder).flatMap((name) =>
      SOURCE.test(name) && !name.includes(".test.") ? join(folder, name) : [],
    );
  } catch {
    return [];
  }
}
