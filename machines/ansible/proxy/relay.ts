import type { Connection, KubeObject, Redactor, UnknownObject } from "kubactor";
import { parseJsonObject } from "../json.ts";
import { isRecord } from "../objects.ts";
import { isDryRun, preserveCheckpoint, decideOwnerMetadata, writeWithOwners } from "./rewrite.ts";
import { buildObjectPath, type RequestTarget, TargetResolver } from "./target.ts";
import { type ProxyResponse, type ProxyRequest, sendBuffered, get, sendStreaming } from "./upstream.ts";
import type { ProxyObserver } from "./observer.ts";

/** A run that may use the proxy. */
export interface ProxyClient {
  owner: KubeObject;
  secrets: Redactor;
  observer?: ProxyObserver | undefined;
  /** Is aborted when the run ends. The run's token then stops working, and its open requests are closed. */
  signal: AbortSignal;
}

/**
 * Forwards a run's requests to the API server, adds owners to what it creates, and reports to its observer. Nothing is
 * cached, so a playbook always reads what it has written.
 */
export class Relay {
  readonly #connection: Connection;
  readonly #targets: TargetResolver;
  readonly #addsOwners: boolean;

  constructor(connection: Connection, addsOwners: boolean) {
    this.#connection = connection;
    this.#targets = new TargetResolver(connection);
    this.#addsOwners = addsOwners;
  }

  async forward(original: ProxyRequest, { owner, secrets, observer }: ProxyClient): Promise<ProxyResponse> {
    const connection = this.#connection;
    const [pathname = "", query] = original.path.split("?");
    const target = await this.#targets.resolve(pathname, original.signal);
    const isWatch = /^(true|1)$/i.test(new URLSearchParams(query).get("watch") ?? "");
    if (target?.subresource === "scale" && original.method !== "GET" && observer && !isDryRun(original)) {
      return this.#scale(original, target, observer);
    }
    // The response of another subresource, such as a Pod's log, may never end, so it is streamed.
    const isOpaque = target?.subresource !== undefined && target.subresource !== "status";
    if (!target || isWatch || isOpaque) return sendStreaming(connection, original, isWatch || isOpaque);

    const isSecret = target.apiVersion === "v1" && target.kind === "Secret";
    if (isSecret) secrets.addSecret(parseJsonObject(original.body));
    const request = await preserveCheckpoint(connection, preferJson(original), target);
    const owners = this.#addsOwners ? await decideOwnerMetadata(connection, request, target, owner) : {};
    const needsOwners = Object.keys(owners).length > 0;
    if (needsOwners && !isDryRun(request)) await observer?.beforeCreate(target);
    const response = await (needsOwners
      ? writeWithOwners(connection, request, target, owners)
      : sendBuffered(connection, request));

    const result = response.status < 300 ? parseJsonObject(response.body) : undefined;
    if (isSecret) secrets.addSecret(result);
    if (result && observer && !isDryRun(request)) await notifyObserver(observer, request.method, target, result);
    return response;
  }

  /** Forwards a write to `scale`. The response is a Scale, so the object is then read to learn its new state. */
  async #scale(request: ProxyRequest, target: RequestTarget, observer: ProxyObserver): Promise<ProxyResponse> {
    const response = await sendBuffered(this.#connection, request);
    if (response.status >= 300) return response;
    const scaled = await get(this.#connection, buildObjectPath(target), request.signal).catch(() => undefined);
    const object = scaled?.status === 200 && parseJsonObject(scaled.body);
    if (object) await notifyObserver(observer, request.method, target, object);
    return response;
  }
}

/** Removes protobuf and CBOR from `accept`. Every client that asks for those also reads JSON. */
function preferJson(request: ProxyRequest): ProxyRequest {
  const types = request.headers.accept?.split(",").filter((type) => !/protobuf|cbor/.test(type));
  return { ...request, headers: { ...request.headers, accept: types?.join(",") || "application/json" } };
}

async function notifyObserver(
  observer: ProxyObserver,
  method: string,
  target: RequestTarget,
  result: Record<string, unknown>,
): Promise<void> {
  const { apiVersion, kind, name } = target;
  if (method === "DELETE" && result.kind === "Status" && name) return observer.onDelete(target, name);
  // Any other kind of response, such as a table, does not contain the whole objects.
  const items = result.kind === kind ? [result] : result.kind === `${kind}List` ? result.items : [];
  for (const item of Array.isArray(items) ? items.filter(isRecord) : []) {
    const object = { ...item, apiVersion, kind } as UnknownObject;
    const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = object.metadata;
    const isTerminating =
      deletionTimestamp && (finalizers?.length || deletionGracePeriodSeconds || kind === "Namespace");
    if (method === "GET") await observer.onRead(object);
    else if (method === "DELETE" && !isTerminating) observer.onDelete(target, object.metadata.name);
    else await observer.onWrite(object);
  }
}
