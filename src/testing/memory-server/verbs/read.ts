import { stringifyJson } from "../../../resource/formats/json-text.ts";
import type { ApiResponse, ServerBackend, ApiCall } from "../call.ts";
import { badRequest, notFound, StatusError } from "../status-error.ts";
import { parseSelectors } from "./selectors.ts";
import type { StorageEntry } from "../storage.ts";

const META = "meta.k8s.io/v1";

/** Serializes an object in the form that the request accepts: whole, or only its metadata. */
export function serializeEntry({ metadataOnly }: ApiCall, { object, text }: StorageEntry): string {
  if (!metadataOnly) return text;
  return stringifyJson({ kind: "PartialObjectMetadata", apiVersion: META, metadata: object.metadata });
}

export function getExisting({ storage }: ServerBackend, call: ApiCall): StorageEntry {
  const entry = storage.get(call.kind, call);
  if (!entry) throw notFound(call.kind, call.name);
  return entry;
}

/** Answers a list request with one page. */
export function list({ storage }: ServerBackend, call: ApiCall): ApiResponse {
  const { kind, query } = call;
  const selects = parseSelectors(call);
  // Later pages show the objects as they were when the first page was read.
  const { revision, after } = parseContinueToken(query.get("continue")) ?? { revision: storage.revision, after: "" };
  const later = storage.since(revision);
  if (!later) {
    const message = "The provided continue parameter is too old to display a consistent list result.";
    throw new StatusError(410, "Expired", message);
  }
  const entries = storage.list(kind, later).filter(({ key, object }) => key > after && selects(object));
  const page = entries.slice(0, Number(query.get("limit")) || undefined);
  const next = page.length < entries.length ? `${revision} ${page.at(-1)?.key}` : undefined;
  const metadata = { resourceVersion: String(revision), continue: next && Buffer.from(next).toString("base64url") };
  return buildListResponse(call, metadata, page);
}

export function buildListResponse(call: ApiCall, metadata: object, entries: StorageEntry[]): ApiResponse {
  const { kind, metadataOnly } = call;
  const type = metadataOnly
    ? { kind: "PartialObjectMetadataList", apiVersion: META }
    : { kind: kind.listKind, apiVersion: kind.apiVersion };
  // As on the real server, the items of a built-in kind's list have no apiVersion and no kind.
  const items = entries.map((entry) =>
    metadataOnly || kind.custom
      ? serializeEntry(call, entry)
      : stringifyJson({ ...entry.object, apiVersion: undefined, kind: undefined }),
  );
  return { status: 200, text: `${stringifyJson({ ...type, metadata }).slice(0, -1)},"items":[${items.join(",")}]}` };
}

function parseContinueToken(token: string | null): { revision: number; after: string } | undefined {
  if (!token) return undefined;
  const [, revision, after] = /^(\d+) (.+)$/.exec(Buffer.from(token, "base64url").toString()) ?? [];
  if (!after) throw badRequest("invalid continue token: continue key is not valid");
  return { revision: Number(revision), after };
}
