import type { Answer, Backend, Call } from "../call.ts";
import { badRequest, notFound, Refusal } from "../refusal.ts";
import { selectionOf } from "./selectors.ts";
import type { Entry } from "../storage.ts";

const META = "meta.k8s.io/v1";

/** The object in the form that the request accepts. */
export function textOf({ metadataOnly }: Call, { object, text }: Entry): string {
  if (!metadataOnly) return text;
  return JSON.stringify({ kind: "PartialObjectMetadata", apiVersion: META, metadata: object.metadata });
}

export function existing({ storage }: Backend, call: Call): Entry {
  const entry = storage.get(call.kind, call);
  if (!entry) throw notFound(call.kind, call.name);
  return entry;
}

export function list({ storage }: Backend, call: Call): Answer {
  const { kind, query } = call;
  const selects = selectionOf(call);
  // Later pages show the objects as they were at the first.
  const { revision, after } = positionOf(query.get("continue")) ?? { revision: storage.revision, after: "" };
  const later = storage.since(revision);
  if (!later) {
    const message = "The provided continue parameter is too old to display a consistent list result.";
    throw new Refusal(410, "Expired", message);
  }
  const entries = storage.list(kind, later).filter(({ key, object }) => key > after && selects(object));
  const page = entries.slice(0, Number(query.get("limit")) || undefined);
  const next = page.length < entries.length ? `${revision} ${page.at(-1)?.key}` : undefined;
  const metadata = { resourceVersion: String(revision), continue: next && Buffer.from(next).toString("base64url") };
  return listOf(call, metadata, page);
}

export function listOf(call: Call, metadata: object, entries: Entry[]): Answer {
  const { kind, metadataOnly } = call;
  const type = metadataOnly
    ? { kind: "PartialObjectMetadataList", apiVersion: META }
    : { kind: kind.listKind, apiVersion: kind.apiVersion };
  // The items of a built-in kind's list lack their type.
  const items = entries.map((entry) =>
    metadataOnly || kind.custom
      ? textOf(call, entry)
      : JSON.stringify({ ...entry.object, apiVersion: undefined, kind: undefined }),
  );
  return { status: 200, text: `${JSON.stringify({ ...type, metadata }).slice(0, -1)},"items":[${items.join(",")}]}` };
}

function positionOf(token: string | null): { revision: number; after: string } | undefined {
  if (!token) return undefined;
  const [, revision, after] = /^(\d+) (.+)$/.exec(Buffer.from(token, "base64url").toString()) ?? [];
  if (!after) throw badRequest("invalid continue token: continue key is not valid");
  return { revision: Number(revision), after };
}
