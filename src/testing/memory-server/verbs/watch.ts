import { concat, defer, filter, from, map, merge, NEVER, type Observable, of, takeUntil, takeWhile, timer } from "rxjs";
import { CRDS } from "../kinds/built-in-kinds.ts";
import type { ServerBackend, ApiCall } from "../call.ts";
import { equal, withMetadata } from "../json.ts";
import { serializeEntry } from "./read.ts";
import { badRequest, StatusError } from "../status-error.ts";
import { parseSelectors } from "./selectors.ts";
import { type StorageEntry, createEntry, readAs, type StoredChange } from "../storage.ts";

/**
 * Emits the lines of a watch. The watch ends at its timeout, when the store is restored, or when its kind's CRD is
 * changed or removed.
 */
export function watch({ storage, clock }: ServerBackend, call: ApiCall): Observable<string> {
  const { kind, query } = call;
  const selects = parseSelectors(call);
  const start = Number(query.get("resourceVersion"));
  if (!Number.isInteger(start)) throw badRequest("resourceVersion must be a number");
  const line = (type: string, entry: StorageEntry): string =>
    `{"type":"${type}","object":${serializeEntry(call, entry)}}\n`;

  const lineOf = ({ type, entry, previous, revision }: StoredChange): string => {
    if (entry.kind.resource !== kind.resource || revision <= start) return "";
    const [before, after] = [previous && readAs(kind, previous), readAs(kind, entry)];
    const was = before !== undefined && selects(before.object);
    if (type === "DELETED") return was ? line(type, after) : "";
    if (selects(after.object)) return line(was ? "MODIFIED" : "ADDED", after);
    // An object that stops matching is reported as it was when it last matched, with the version of the change.
    return was
      ? line("DELETED", createEntry(kind, withMetadata(before.object, { resourceVersion: `${revision}` })))
      : "";
  };
  const keepsKind = ({ type, entry, previous }: StoredChange): boolean =>
    entry.kind !== CRDS ||
    entry.key !== kind.resource ||
    (type !== "DELETED" && equal(entry.object.spec, previous?.object.spec));

  const lines = defer(() => {
    const past = start
      ? storage.since(start)?.map(lineOf)
      : storage.list(kind).map((entry) => (selects(entry.object) ? line("ADDED", entry) : ""));
    if (past) return concat(from(past), storage.changes.pipe(takeWhile(keepsKind), map(lineOf))).pipe(filter(Boolean));
    const { status } = new StatusError(410, "Expired", `too old resource version: ${start} (${storage.oldest})`);
    return of(`${JSON.stringify({ type: "ERROR", object: status })}\n`);
  });
  const seconds = Number(query.get("timeoutSeconds"));
  return lines.pipe(takeUntil(merge(storage.restores, seconds > 0 ? timer(seconds * 1000, clock) : NEVER)));
}
