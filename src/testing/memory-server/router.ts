import type { Observable } from "rxjs";
import type { HttpRequest } from "../../kube/transport/connection.ts";
import type { ApiResponse, ServerBackend, ApiCall } from "./call.ts";
import { findKindByPlural, servedKinds } from "./kinds/catalog.ts";
import { deleteCollection, deleteOne } from "./verbs/delete.ts";
import { describeGroup, describeGroups, describeVersion, VERSION } from "./kinds/discovery.ts";
import { patch } from "./verbs/patch.ts";
import { getExisting, list, serializeEntry } from "./verbs/read.ts";
import { badRequest, noSuchPath, notAllowed, notFound, StatusError } from "./status-error.ts";
import { watch } from "./verbs/watch.ts";
import { post, put } from "./verbs/write.ts";

const LARGEST_BODY = 3 * 1024 * 1024;

/** Answers one HTTP request. A watch is answered with its lines. */
export function route(backend: ServerBackend, request: HttpRequest): ApiResponse | Observable<string> {
  try {
    return dispatch(backend, request);
  } catch (error) {
    if (!(error instanceof StatusError)) throw error;
    return { status: error.code, text: JSON.stringify(error.status) };
  }
}

function dispatch(backend: ServerBackend, request: HttpRequest): ApiResponse | Observable<string> {
  const { method, headers = {}, body = "" } = request;
  const [path = "", search] = request.path.split("?");
  const [root, ...segments] = decodePath(path).split("/").filter(Boolean);
  const depth = root === "apis" ? 2 : 1;
  const apiVersion = segments.slice(0, depth).join("/");
  const rest = segments.slice(depth);
  if (rest.length === 0) {
    const description = describe(backend, root, segments);
    if (method !== "GET") throw notAllowed();
    return { status: 200, text: JSON.stringify(description) };
  }

  const scoped = rest[0] === "namespaces" && rest.length > 2 && rest[2] !== "status";
  const namespace = scoped ? rest[1] : undefined;
  const [plural = "", name = "", subresource, excess] = scoped ? rest.slice(2) : rest;
  const kind = root === "api" || root === "apis" ? findKindByPlural(backend.storage, apiVersion, plural) : undefined;
  if (!kind || excess || (kind.namespaced ? name && !scoped : scoped)) throw noSuchPath();
  if (subresource !== undefined && (subresource !== "status" || !kind.hasStatus)) {
    throw kind.custom ? notFound(kind, name) : noSuchPath();
  }
  if (body.length > LARGEST_BODY) {
    throw new StatusError(413, "RequestEntityTooLarge", `Request entity too large: limit is ${LARGEST_BODY}`);
  }
  return perform(backend, method, {
    kind,
    namespace,
    name,
    subresource,
    query: new URLSearchParams(search),
    body,
    contentType: headers["content-type"] ?? "application/json",
    metadataOnly: headers.accept?.includes("as=PartialObjectMetadata") === true,
  });
}

function perform(backend: ServerBackend, method: string, call: ApiCall): ApiResponse | Observable<string> {
  if (call.name) {
    if (method === "GET") return { status: 200, text: serializeEntry(call, getExisting(backend, call)) };
    if (method === "PUT") return put(backend, call);
    if (method === "PATCH") return patch(backend, call);
    if (method === "DELETE" && !call.subresource) return deleteOne(backend, call);
  } else if (method === "GET") {
    return /^(1|true)$/.test(call.query.get("watch") ?? "") ? watch(backend, call) : list(backend, call);
  } else if (call.namespace || !call.kind.namespaced) {
    if (method === "POST") return post(backend, call);
    if (method === "DELETE" && call.kind.resource !== "namespaces") return deleteCollection(backend, call);
  }
  throw notAllowed();
}

function describe({ storage }: ServerBackend, root: string | undefined, [first, second]: string[]): object {
  if (root === "version" && !first) return VERSION;
  const kinds = servedKinds(storage);
  if (root === "api") return first ? describeVersion(kinds, first) : { kind: "APIVersions", versions: ["v1"] };
  if (root !== "apis") throw noSuchPath();
  if (!first) return describeGroups(kinds);
  return second ? describeVersion(kinds, `${first}/${second}`) : describeGroup(kinds, first);
}

function decodePath(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    throw badRequest("the path is not properly escaped");
  }
}
