import { type Connection, type KubeObject, stringifyJson, type UnknownObject } from "kubactor";
import { jsonIn } from "../json.ts";
import { isRecord } from "../objects.ts";
import { type Marks, marksFor, marksIn, missingMarks } from "../owner.ts";
import type { Target } from "./target.ts";
import { type Call, exchange, get, type WholeAnswer } from "./upstream.ts";

const CONFLICTS = 5;

/**
 * Returns the owner metadata that the object must have after this request. A new object gets the run's resource as its
 * owner. An existing one keeps its owners and gains none, or the garbage collector would delete an object that the
 * playbook had only edited.
 */
export async function marksToLeave(
  connection: Connection,
  call: Call,
  target: Target,
  owner: KubeObject,
): Promise<Marks> {
  const applies = call.method === "PATCH" && call.headers["content-type"]?.startsWith("application/apply-patch");
  if (target.subresource || !(applies || call.method === "POST" || call.method === "PUT")) return {};
  const { status, stored } = call.method === "POST" ? { status: 404 } : await lookUp(connection, call, target);
  if (status === 404) return marksFor(owner, target.namespace);
  return stored ? marksIn(stored.metadata, owner) : {};
}

/**
 * Sends a write with the owner metadata added to its body. If the body cannot be edited, as with protobuf, the metadata
 * is patched in afterwards.
 */
export async function writeMarked(
  connection: Connection,
  call: Call,
  target: Target,
  marks: Marks,
): Promise<WholeAnswer> {
  const answer = await exchange(
    connection,
    edited(
      call,
      (draft) =>
        isRecord(draft.metadata) && { metadata: { ...draft.metadata, ...missingMarks(draft.metadata, marks) } },
    ),
  );
  let stored = answer.status < 300 && !isDryRun(call) ? (jsonIn(answer.body) as UnknownObject | undefined) : undefined;
  for (let attempt = 1; stored?.metadata; attempt++) {
    const { name, resourceVersion } = stored.metadata;
    const missing = missingMarks(stored.metadata, marks);
    if (Object.keys(missing).length === 0) break;
    const patched = await exchange(connection, {
      method: "PATCH",
      path: pathOf({ ...target, name }),
      headers: { accept: "application/json", "content-type": "application/merge-patch+json" },
      body: Buffer.from(JSON.stringify({ metadata: { resourceVersion, ...missing } })),
      signal: call.signal,
    });
    if (patched.status < 300) return { ...answer, body: patched.body };
    if (patched.status !== 409 || attempt === CONFLICTS) return patched;
    ({ stored } = await lookUp(connection, call, { ...target, name }));
  }
  return answer;
}

/**
 * Adds the stored checkpoint to a request that replaces a whole status. Otherwise the playbook would drop the
 * checkpoint, and so restart its own run for ever.
 */
export async function keepingCheckpoint(connection: Connection, call: Call, target: Target): Promise<Call> {
  if (call.method !== "PUT" || target.subresource !== "status") return call;
  const machine = (await lookUp(connection, call, target)).stored?.status?.machine;
  if (!isRecord(machine) || !machine.writeId) return call;
  return edited(call, ({ status }) => ({ status: { ...(isRecord(status) && status), machine } }));
}

export function isDryRun({ path }: Call): boolean {
  return /[?&]dryRun=All\b/.test(path);
}

function edited(call: Call, change: (draft: Record<string, unknown>) => object | false): Call {
  const draft = jsonIn(call.body);
  return draft ? { ...call, body: Buffer.from(stringifyJson({ ...draft, ...change(draft) })) } : call;
}

async function lookUp(
  connection: Connection,
  { signal }: Call,
  target: Target,
): Promise<{ status: number; stored?: UnknownObject }> {
  const { status, body } = await get(connection, pathOf(target), signal);
  if (status === 429 || status >= 500) throw new Error(`it answered ${status} to a request for the ${target.kind}`);
  return status === 200 ? { status, stored: jsonIn(body) as UnknownObject } : { status };
}

function pathOf({ collection, name = "" }: Target): string {
  return `${collection}/${encodeURIComponent(name)}`;
}
