import type { Connection, KubeObject, Redactor, UnknownObject } from "kubactor";
import { jsonIn } from "../json.ts";
import { isRecord } from "../objects.ts";
import { isDryRun, keepingCheckpoint, marksToLeave, writeMarked } from "./marking.ts";
import { type Target, Targets } from "./target.ts";
import { type Answer, type Call, exchange, get, stream } from "./upstream.ts";
import type { Witness } from "./witness.ts";

/** A run that may use the proxy. */
export interface Guest {
  owner: KubeObject;
  secrets: Redactor;
  witness?: Witness | undefined;
  /** Is aborted when the run ends. The run's token then stops working, and its open requests are closed. */
  signal: AbortSignal;
}

/**
 * Forwards a run's requests to the API server, adds owners to what it creates, and reports to its observer. Nothing is
 * cached, so a playbook always reads what it has written.
 */
export class Relay {
  readonly #connection: Connection;
  readonly #targets: Targets;
  readonly #addsOwners: boolean;

  constructor(connection: Connection, addsOwners: boolean) {
    this.#connection = connection;
    this.#targets = new Targets(connection);
    this.#addsOwners = addsOwners;
  }

  async pass(given: Call, { owner, secrets, witness }: Guest): Promise<Answer> {
    const connection = this.#connection;
    const [pathname = "", query] = given.path.split("?");
    const target = await this.#targets.of(pathname, given.signal);
    const isWatch = /^(true|1)$/i.test(new URLSearchParams(query).get("watch") ?? "");
    if (target?.subresource === "scale" && given.method !== "GET" && witness && !isDryRun(given)) {
      return this.#scale(given, target, witness);
    }
    // The response of another subresource, such as a Pod's log, may never end, so it is streamed.
    const isOpaque = target?.subresource !== undefined && target.subresource !== "status";
    if (!target || isWatch || isOpaque) return stream(connection, given, isWatch || isOpaque);

    const isSecret = target.apiVersion === "v1" && target.kind === "Secret";
    if (isSecret) secrets.addSecret(jsonIn(given.body));
    const call = await keepingCheckpoint(connection, preferringJson(given), target);
    const marks = this.#addsOwners ? await marksToLeave(connection, call, target, owner) : {};
    const isMarked = Object.keys(marks).length > 0;
    if (isMarked && !isDryRun(call)) await witness?.creating(target);
    const answer = await (isMarked ? writeMarked(connection, call, target, marks) : exchange(connection, call));

    const result = answer.status < 300 ? jsonIn(answer.body) : undefined;
    if (isSecret) secrets.addSecret(result);
    if (result && witness && !isDryRun(call)) await tell(witness, call.method, target, result);
    return answer;
  }

  /** Forwards a write to `scale`. The response is a Scale, so the object is then read to learn its new state. */
  async #scale(call: Call, target: Target, witness: Witness): Promise<Answer> {
    const answer = await exchange(this.#connection, call);
    if (answer.status >= 300) return answer;
    const path = `${target.collection}/${encodeURIComponent(target.name ?? "")}`;
    const scaled = await get(this.#connection, path, call.signal).catch(() => undefined);
    const object = scaled?.status === 200 && jsonIn(scaled.body);
    if (object) await tell(witness, call.method, target, object);
    return answer;
  }
}

/** Removes protobuf and CBOR from `accept`. Every client that asks for those also reads JSON. */
function preferringJson(call: Call): Call {
  const types = call.headers.accept?.split(",").filter((type) => !/protobuf|cbor/.test(type));
  return { ...call, headers: { ...call.headers, accept: types?.join(",") || "application/json" } };
}

async function tell(witness: Witness, method: string, target: Target, result: Record<string, unknown>): Promise<void> {
  const { apiVersion, kind, name } = target;
  if (method === "DELETE" && result.kind === "Status" && name) return witness.deleted(target, name);
  // Any other kind of response, such as a table, does not contain the whole objects.
  const items = result.kind === kind ? [result] : result.kind === `${kind}List` ? result.items : [];
  for (const item of Array.isArray(items) ? items.filter(isRecord) : []) {
    const object = { ...item, apiVersion, kind } as UnknownObject;
    const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = object.metadata;
    const lingers = deletionTimestamp && (finalizers?.length || deletionGracePeriodSeconds || kind === "Namespace");
    if (method === "GET") await witness.read(object);
    else if (method === "DELETE" && !lingers) witness.deleted(target, object.metadata.name);
    else await witness.wrote(object);
  }
}
