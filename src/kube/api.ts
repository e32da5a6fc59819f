import { Observable } from "rxjs";
import { messageOf } from "../resource/errors.ts";
import type { Connection, HttpResponse } from "./connection.ts";
import { ApiError, hasStatus, NoAnswer, toApiError } from "./errors.ts";
import { Throttle } from "./throttle.ts";
import { after, type Environment } from "./time.ts";

export interface ApiRequest {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | undefined>;
  body?: unknown;
  /** For `PATCH`. */
  patch?: "merge" | "json" | "apply";
  accept?: string | undefined;
  signal?: AbortSignal | undefined;
  /** Someone else's, to send in place of our credentials. */
  token?: string | undefined;
}

/** A request that has been answered, or never will be. A watch counts once it is accepted. */
export interface Exchange {
  method: string;
  path: string;
  /** Absent if there was no answer. */
  status: number | undefined;
  seconds: number;
  /** Unless it was made with someone else's token. */
  refusal?: ApiError | undefined;
}

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
  apply: "application/apply-patch+yaml",
} as const;

const ATTEMPTS_WHILE_BUSY = 5;
/** Why a request that nobody listens to any more is aborted. With no reason, each abort would build a stack trace. */
export const UNSUBSCRIBED: Error = new Error("Nothing waits for the answer any more.");

/** JSON requests to the API server. Each ends in its answer, an `ApiError`, a `NoAnswer`, or its signal's reason. */
export class Api {
  readonly environment: Environment;
  readonly #connection: Connection;
  readonly #throttle: Throttle;
  readonly #listener: ((exchange: Exchange) => void) | undefined;

  constructor(connection: Connection, environment: Environment, listener?: (exchange: Exchange) => void) {
    this.#listener = listener;
    this.environment = environment;
    this.#connection = connection;
    this.#throttle = new Throttle(environment);
  }

  /** Only a 429 is repeated here: after any other failure a write may have been stored, and the caller must look. */
  async request<T>(request: ApiRequest): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#exchange(request, this.environment.timing.request, false, async ({ body }) =>
          JSON.parse(await textOf(body)),
        );
      } catch (error) {
        if (!hasStatus(error, 429) || attempt === ATTEMPTS_WHILE_BUSY) throw error;
      }
    }
  }

  /** Emits `undefined` once the server has accepted, and then each line's JSON. It fails if still open at the deadline. */
  stream<T>(request: ApiRequest, deadline: number): Observable<T | undefined> {
    return new Observable((subscriber) => {
      const stop = new AbortController();
      this.#exchange({ ...request, signal: stop.signal }, deadline, true, async ({ body }) => {
        subscriber.next(undefined);
        let partial = "";
        for await (const chunk of body) {
          const lines = chunk.split("\n");
          lines[0] = partial + lines[0];
          partial = lines.pop() ?? "";
          for (const line of lines) if (line) subscriber.next(JSON.parse(line));
        }
      }).then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
      return () => stop.abort(UNSUBSCRIBED);
    });
  }

  async #exchange<T>(
    { method = "GET", path, query = {}, body, patch, accept = "application/json", signal, token }: ApiRequest,
    deadline: number,
    longLived: boolean,
    read: (response: HttpResponse) => Promise<T>,
  ): Promise<T> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
    const search = new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)])).toString();
    const text = body === undefined ? undefined : JSON.stringify(body);
    const headers = { accept, ...(text && { "content-type": patch ? PATCH_TYPES[patch] : "application/json" }) };

    await this.#throttle.pass(signal);
    signal?.throwIfAborted();
    const stop = new AbortController();
    const abort = (): void => stop.abort(signal?.reason);
    signal?.addEventListener("abort", abort);
    const timer = after(this.environment.clock, deadline, () =>
      stop.abort(new Error(`none within ${deadline / 1000} s`)),
    );
    const began = this.environment.clock.now();
    const tell = (status: number | undefined, refusal?: ApiError): void =>
      this.#listener?.({ method, path, status, seconds: (this.environment.clock.now() - began) / 1000, refusal });
    let status: number | undefined;
    try {
      const target = search ? `${path}?${search}` : path;
      const response = await this.#connection.send({
        method,
        path: target,
        headers,
        body: text,
        signal: stop.signal,
        longLived,
        token,
      });
      ({ status } = response);
      this.#throttle.record(status, response.headers["retry-after"]);
      if (status < 300) {
        tell(status);
        return await read(response);
      }
      const isJson = String(response.headers["content-type"]).includes("json");
      const answer = await textOf(response.body);
      const refusal = toApiError(status, isJson ? JSON.parse(answer) : undefined);
      tell(status, token === undefined ? refusal : undefined);
      throw refusal;
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof ApiError) throw error;
      this.#throttle.record();
      if (status === undefined) tell(undefined);
      if ((error as NodeJS.ErrnoException).code === "ERR_CREDENTIALS") throw error;
      const cause: unknown = stop.signal.reason ?? error;
      throw new NoAnswer(`No answer from the API server at ${this.#connection.server}: ${causeOf(cause)}`, { cause });
    } finally {
      timer.unsubscribe();
      signal?.removeEventListener("abort", abort);
    }
  }
}

async function textOf(body: AsyncIterable<string>): Promise<string> {
  let text = "";
  for await (const chunk of body) text += chunk;
  return text;
}

function causeOf(error: unknown): string {
  // A parser's message quotes its input, which may be part of a Secret.
  if (error instanceof SyntaxError) return "what came back is not JSON";
  return messageOf(error instanceof AggregateError ? error.errors[0] : error);
}
