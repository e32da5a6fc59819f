import { formatStateValue } from "../../core/chart/state-nodes.ts";
import type { Connection, HttpRequest, HttpResponse } from "../../kube/transport/connection.ts";
import { never, type Strikes } from "./faults.ts";

/** What a wire needs of the test around it. */
export interface WireHost {
  strikes: Strikes;
  note(text: () => string): void;
  crash(): void;
  /** Resolves when watches that have fallen behind may catch up. */
  lag(): Promise<void>;
  /** Empties the status at this path. */
  loseStatus(path: string): Promise<void>;
  /** Backs up the server's store now, and restores it once the controllers have settled. */
  loseNextWrites(): void;
  /** Sets the wall clock back. */
  stepClock(): void;
}

const CONFLICT = JSON.stringify({
  kind: "Status",
  code: 409,
  reason: "Conflict",
  message: "the object has been modified",
});
const EXPIRED = JSON.stringify({ type: "ERROR", object: { kind: "Status", code: 410, reason: "Expired" } });

/** One process's connection, on which faults strike. Once it is closed, no request arrives and no answer returns. */
export class Wire implements Connection {
  readonly server: string;
  readonly trust: Connection["trust"];
  readonly namespace: string;
  /** Requests that await their answer, apart from watches. */
  pending: number = 0;
  /** Grows with each request, answer and watch event. */
  traffic: number = 0;
  readonly #inner: Connection;
  readonly #host: WireHost;
  #isClosed: boolean = false;

  constructor(inner: Connection, host: WireHost) {
    ({ server: this.server, trust: this.trust, namespace: this.namespace } = inner);
    this.#inner = inner;
    this.#host = host;
  }

  async send(request: HttpRequest): Promise<HttpResponse> {
    if (this.#isClosed) return never();
    if (request.longLived) {
      const response = await this.#alive(this.#inner.send(request));
      return response.status === 200 ? { ...response, body: this.#events(response.body) } : response;
    }
    // Events are best effort, and a dry run stores nothing.
    const isWrite = request.method !== "GET" && !/\/namespaces\/[^/]+\/events\b|[?&]dryRun=/.test(request.path);
    return isWrite ? this.#write(request) : this.#exchange(request);
  }

  close(): void {
    this.#isClosed = true;
    this.#inner.close();
  }

  async #write(request: HttpRequest): Promise<HttpResponse> {
    const host = this.#host;
    const { method, path, body = "" } = request;
    const place = (): string => describe(request);
    if (host.strikes("crash-before-write", place)) return this.#crash();
    if (host.strikes("lost-request", place)) throw new Error("the request was lost");
    const isConditional = (method === "PUT" || method === "PATCH") && /["/]resourceVersion"/.test(body);
    if (isConditional && host.strikes("conflict", place)) {
      return { status: 409, headers: { "content-type": "application/json" }, body: chunks(CONFLICT) };
    }
    if (host.strikes("clock-step", place)) host.stepClock();
    if (host.strikes("restored-store", place)) host.loseNextWrites();

    const response = await this.#exchange(request);
    host.note(() => (response.status < 300 ? place() : `${place()} is answered with ${response.status}`));
    if (response.status >= 300) return response;
    if (host.strikes("crash-after-write", place)) return this.#crash();
    if (host.strikes("lost-answer", place)) throw new Error("the answer was lost");
    const [target = ""] = path.split("?");
    if (target.endsWith("/status") && body.includes('"writeId"') && host.strikes("lost-status", place)) {
      await this.#alive(host.loseStatus(target));
    }
    return response;
  }

  async #exchange(request: HttpRequest): Promise<HttpResponse> {
    const whole = async (): Promise<HttpResponse> => {
      const response = await this.#inner.send(request);
      let text = "";
      for await (const chunk of response.body) text += chunk;
      return { ...response, body: chunks(text) };
    };
    this.pending++;
    try {
      return await this.#alive(whole());
    } finally {
      this.pending--;
      this.traffic++;
    }
  }

  async *#events(body: AsyncIterable<string>): AsyncIterable<string> {
    const host = this.#host;
    let partial = "";
    try {
      for await (const chunk of body) {
        const lines = (partial + chunk).split("\n");
        partial = lines.pop() ?? "";
        for (const line of lines) {
          if (this.#isClosed) return;
          const place = (): string => describeEvent(line);
          const isMissed = host.strikes("missed-event", place);
          if (isMissed || host.strikes("stale-cache", place)) await this.#alive(host.lag());
          this.traffic++;
          // A server never skips an event in silence: it ends a watch that has fallen too far behind.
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

  #alive<T>(promise: Promise<T>): Promise<T> {
    return promise.then(
      (value) => (this.#isClosed ? never() : value),
      (error: unknown) => (this.#isClosed ? never() : Promise.reject(error)),
    );
  }

  #crash(): Promise<never> {
    this.#host.crash();
    return never();
  }
}

async function* chunks(text: string): AsyncIterable<string> {
  yield text;
}

/** A write in a few words. It shows no value, since that may be a secret. */
function describe({ method, path, headers, body }: HttpRequest): string {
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
