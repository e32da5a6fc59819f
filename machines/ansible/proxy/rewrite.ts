import { type Connection, type KubeObject, stringifyJson, type UnknownObject } from "kubactor";
import { parseJsonObject } from "../json.ts";
import { isRecord } from "../objects.ts";
import { type OwnerMetadata, buildOwnerMetadata, pickOwnerMetadata, findMissingOwners } from "../owner.ts";
import { buildObjectPath, type RequestTarget } from "./target.ts";
import { type ProxyRequest, sendBuffered, get, type BufferedResponse } from "./upstream.ts";

const MOST_CONFLICTS = 5;

/**
 * Returns the owner metadata that the object must have after this request. A new object gets the run's resource as its
 * owner. An existing one keeps its owners and gains none, or the garbage collector would delete an object that the
 * playbook had only edited.
 */
export async function decideOwnerMetadata(
  connection: Connection,
  request: ProxyRequest,
  target: RequestTarget,
  owner: KubeObject,
): Promise<OwnerMetadata> {
  const applies = request.method === "PATCH" && request.headers["content-type"]?.startsWith("application/apply-patch");
  if (target.subresource || !(applies || request.method === "POST" || request.method === "PUT")) return {};
  const { status, stored } = request.method === "POST" ? { status: 404 } : await lookUp(connection, request, target);
  if (status === 404) return buildOwnerMetadata(owner, target.namespace);
  return stored ? pickOwnerMetadata(stored.metadata, owner) : {};
}

/**
 * Sends a write with the owner metadata added to its body. If the body cannot be edited, as with protobuf, the metadata
 * is patched in afterwards.
 */
export async function writeWithOwners(
  connection: Connection,
  request: ProxyRequest,
  target: RequestTarget,
  owners: OwnerMetadata,
): Promise<BufferedResponse> {
  const response = await sendBuffered(
    connection,
    editBody(
      request,
      (draft) =>
        isRecord(draft.metadata) && { metadata: { ...draft.metadata, ...findMissingOwners(draft.metadata, owners) } },
    ),
  );
  let stored =
    response.status < 300 && !isDryRun(request)
      ? (parseJsonObject(response.body) as UnknownObject | undefined)
      : undefined;
  for (let attempt = 1; stored?.metadata; attempt++) {
    const { name, resourceVersion } = stored.metadata;
    const missing = findMissingOwners(stored.metadata, owners);
    if (Object.keys(missing).length === 0) break;
    const patched = await sendBuffered(connection, {
      method: "PATCH",
      path: buildObjectPath({ ...target, name }),
      headers: { accept: "application/json", "content-type": "application/merge-patch+json" },
      body: Buffer.from(JSON.stringify({ metadata: { resourceVersion, ...missing } })),
      signal: request.signal,
    });
    if (patched.status < 300) return { ...response, body: patched.body };
    if (patched.status !== 409 || attempt === MOST_CONFLICTS) return patched;
    ({ stored } = await lookUp(connection, request, { ...target, name }));
  }
  return response;
}

/**
 * Adds the stored checkpoint to a request that replaces a whole status. Otherwise the playbook would drop the
 * checkpoint, and so restart its own run for ever.
 */
export async function preserveCheckpoint(
  connection: Connection,
  request: ProxyRequest,
  target: RequestTarget,
): Promise<ProxyRequest> {
  if (request.method !== "PUT" || target.subresource !== "status") return request;
  const machine = (await lookUp(connection, request, target)).stored?.status?.machine;
  if (!isRecord(machine) || !machine.writeId) return request;
  return editBody(request, ({ status }) => ({ status: { ...(isRecord(status) && status), machine } }));
}

export function isDryRun({ path }: ProxyRequest): boolean {
  return /[?&]dryRun=All\b/.test(path);
}

function editBody(request: ProxyRequest, change: (draft: Record<string, unknown>) => object | false): ProxyRequest {
  const draft = parseJsonObject(request.body);
  return draft ? { ...request, body: Buffer.from(stringifyJson({ ...draft, ...change(draft) })) } : request;
}

async function lookUp(
  connection: Connection,
  { signal }: ProxyRequest,
  target: RequestTarget,
): Promise<{ status: number; stored?: UnknownObject }> {
  const { status, body } = await get(connection, buildObjectPath(target), signal);
  if (status === 429 || status >= 500) throw new Error(`it answered ${status} to a request for the ${target.kind}`);
  return status === 200 ? { status, stored: parseJsonObject(body) as UnknownObject } : { status };
}
