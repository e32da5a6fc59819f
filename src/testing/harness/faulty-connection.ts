import { formatStateValue } from "../../core/chart/state-nodes.ts";
import type { Connection, HttpRequest, HttpResponse } from "../../kube/transport/connection.ts";
import { never, type FaultInjector } from "./faults.ts";

/** Decides which faults happen, and carries out those that reach beyond one connection. */
export interface FaultEffects {
  readonly injectFault: FaultInjector;
  /** Resolves when the watches and writes that have fallen behind may catch up. */
  waitForCatchUp(what: "watch" | "write"): Promise<void>;
  /** Empties the status at this path. */
  loseStatus(path: string): Promise<void>;
  /** Backs up the server's store now, and restores it once the controllers have settled. */
  loseNextWrites(): void;
  /** Sets the wall clock back. */
  stepClock(): void;
}

/** The process that a connection belongs to. */
interface ConnectionOwner {
  /** Adds a line to the trace. */
  note(text: () => string): void;
  crash(): void;
}

const CONFLICT = JSON.stringify({
  kind: "Status",
  code: 409,
  reason: "Conflict",
  message: "the object has been modified",
});
const EXPIRED = JSON.stringify({ type: "ERROR", object: { kind: "Status", code: 410, reason: "Expired" } });

/**
 * One process's connection to the API server, with faults injected. Once it is closed, no request reaches the server
 * and no response returns.
 */
export class FaultyConnection implements Connection {
  readonly server: string;
  readonly trust: Connection["trust"];
  readonly namespace: string;
  readonly access: Connection["access"];
  /** How many requests, apart from watches, are waiting for their response. */
  pending: number = 0;
  /** A counter that grows with each completed request and each watch event. */
  traffic: number = 0;
  readonly #inner: Connection;
  readonly #faults: FaultEffects;
  readonly #owner: ConnectionOwner;
  #isClosed: boolean = false;

  constructor(inner: Connection, faults: FaultEffects, owner: ConnectionOwner) {
    ({ server: this.server, trust: this.trust, namespace: this.namespace } = inner);
    const { access } = inner;
    this.access = access && { ...access, credentials: () => this.#unlessClosed(access.credentials()) };
    this.#inner = inner;
    this.#faults = faults;
    this.#owner = owner;
  }

  async send(request: HttpRequest): Promise<HttpResponse> {
    if (this.#isClosed) return never();
    if (request.longLived) {
      const response = await this.#unlessClosed(this.#inner.send(request));
      return response.status === 200 ? { ...response, body: this.#events(response.body) } : response;
    }
    // Events are best effort, and a dry run or a review stores nothing, so none of them gets faults.
    const isWrite =
      request.method !== "GET" &&
      !/\/namespaces\/[^/]+\/events\b|[?&]dryRun=|\/selfsubject\w*reviews$/.test(request.path);
    return isWrite ? this.#write(request) : this.#exchange(request);
  }

  close(): void {
    this.#isClosed = true;
    this.#inner.close();
  }

  async #write(request: HttpRequest): Promise<HttpResponse> {
    const faults = this.#faults;
    const { method, path, body = "" } = request;
    const place = (): string => describeWrite(request);
    if (faults.injectFault("slow-write", place)) await this.#unlessClosed(faults.waitForCatchUp("write"));
    if (faults.injectFault("crash-before-write", place)) return this.#crash();
    if (faults.injectFault("lost-request", place)) throw new Error("the request was lost");
    const isConditional = (method === "PUT" || method === "PATCH") && /["/]resourceVersion"/.test(body);
    if (isConditional && faults.injectFault("conflict", place)) {
      return { status: 409, headers: { "content-type": "application/json" }, body: toBody(CONFLICT) };
    }
    if (faults.injectFault("clock-step", place)) faults.stepClock();
    if (faults.injectFault("restored-store", place)) faults.loseNextWrites();

    const response = await this.#exchange(request);
    this.#owner.note(() => (response.status < 300 ? place() : `${place()} is answered with ${response.status}`));
    if (response.status >= 300) return response;
    if (faults.injectFault("crash-after-write", place)) return this.#crash();
    if (faults.injectFault("lost-answer", place)) throw new Error("the answer was lost");
    const [target = ""] = path.split("?");
    if (target.endsWith("/status") && body.includes('"writeId"') && faults.injectFault("lost-status", place)) {
      await this.#unlessClosed(faults.loseStatus(target));
    }
    return response;
  }

  async #exchange(request: HttpRequest): Promise<HttpResponse> {
    const whole = async (): Promise<HttpResponse> => {
      const response = await this.#inner.send(request);
      let text = "";
      for await (const chunk of response.body) text += chunk;
      return { ...response, body: toBody(text) };
    };
    this.pending++;
    try {
      return await this.#unlessClosed(whole());
    } finally {
      this.pending--;
      this.traffic++;
    }
  }

  async *#events(body: AsyncIterable<string>): AsyncIterable<string> {
    const faults = this.#faults;
    let partial = "";
    try {
      for await (const chunk of body) {
        const lines = (partial + chunk).split("\n");
        partial = lines.pop() ?? "";
        for (const line of lines) {
          if (this.#isClosed) return;
          const place = (): string => describeEvent(line);
          const isMissed = faults.injectFault("missed-event", place);
          if (isMissed || faults.injectFault("stale-cache", place)) {
            await this.#unlessClosed(faults.waitForCatchUp("watch"));
          }
          this.traffic++;
          // A real server never skips an event silently. It ends a watch that has fallen too far behind.
          yield `${isMissed ? EXPIRED : line}\n`;
          if (isMissed) return;
        }
      }
    } catch (error) {
      if (!this.#isClosed) throw error;
    } finally {
      if (this.#isClosed) await never();
    }
  }

  #unlessClosed<T>(promise: Promise<T>): Promise<T> {
    return promise.then(
      (value) => (this.#isClosed ? never() : value),
      (error: unknown) => (this.#isClosed ? never() : Promise.reject(error)),
    );
  }

  #crash(): Promise<never> {
    this.#owner.crash();
    return never();
  }
}

async function* toBody(text: string): AsyncIterable<string> {
  yield text;
}

/** Describes a write for the trace. It shows no field's value, since that may be a secret. */
function describeWrite({ method, path, headers, body }: HttpRequest): string {
  const target = path.replace(/^\/apis?(\/[^/]*\.[^/]*)?.*?\/v\d\w*\/(namespaces\/[^/?]+\/(?=.))?|\?.*/g, "");
  const { metadata, status } = JSON.parse(body ?? "{}") as {
    metadata?: { name?: string; finalizers?: string[] };
    status?: { machine?: { state?: unknown } };
  };
  if (target.endsWith("/status")) {
    const state = formatStateValue(status?.machine?.state);
    return `write ${target}${state && ` (${state})`}`;
  }
  if (method === "POST") return `create ${target}/${metadata?.name}`;
  if (headers?.["content-type"]?.includes("apply")) return `apply ${target}`;
  const finalizers = metadata?.finalizers && ` (finalizers: ${metadata.finalizers.join(", ") || "none"})`;
  return `${method === "PUT" ? "replace" : method.toLowerCase()} ${target}${finalizers ?? ""}`;
}

function describeEvent(line: string): string {
  const { type, object } = JSON.parse(line) as { type: string; object: { kind: string; metadata: { name?: string } } };
  return `the watch event that ${object.kind} ${object.metadata.name} was ${type.toLowerCase()}`;
}
