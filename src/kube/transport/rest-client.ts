import { Observable } from "rxjs";
import { messageOf } from "../../resource/errors.ts";
import { escapeCharacter, stringifyJson } from "../../resource/formats/json-text.ts";
import type { Connection, HttpResponse } from "./connection.ts";
import { ApiError, hasStatus, NoAnswer, toApiError } from "../errors.ts";
import { parseLimitedObject, parseList, parseWatchEvent } from "./object-limits.ts";
import { Throttle } from "./throttle.ts";
import { after, type Environment, sleep } from "../time.ts";

export interface ApiRequest {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  query?: Record<string, string | number | undefined>;
  body?: unknown;
  /** For `PATCH`. */
  patch?: "merge" | "json" | "apply";
  accept?: string | undefined;
  /** The answer is a list of objects. */
  isList?: boolean;
  signal?: AbortSignal | undefined;
  /** Someone else's bearer token, to send in place of our credentials. */
  token?: string | undefined;
}

/** A request that has been answered, or never will be. A watch counts once it is accepted. */
export interface CompletedRequest {
  method: string;
  path: string;
  /** Absent if there was no answer. */
  status: number | undefined;
  seconds: number;
  /** The server's error, unless the request was made with someone else's token. */
  refusal?: ApiError | undefined;
}

const PATCH_TYPES = {
  merge: "application/merge-patch+json",
  json: "application/json-patch+json",
  apply: "application/apply-patch+yaml",
} as const;

const ATTEMPTS_WHILE_BUSY = 5;
/**
 * The longest `Retry-After` that a request waits for by itself. A longer one is left to the caller, which may be
 * keeping other work waiting.
 */
const LONGEST_OWN_WAIT = 2000;
const LONGEST_RETRY_AFTER = 60_000;
/**
 * The abort reason of a request that has no subscriber left. With no reason given, each abort would build a stack
 * trace.
 */
export const UNSUBSCRIBED: Error = new Error("Nothing waits for the answer any more.");

/**
 * Sends JSON requests to the API server. A request ends with its response, an `ApiError`, a `NoAnswer`, or its signal's
 * reason.
 */
export class RestClient {
  readonly environment: Environment;
  readonly connection: Connection;
  readonly #throttle: Throttle;
  readonly #listener: ((exchange: CompletedRequest) => void) | undefined;

  constructor(connection: Connection, environment: Environment, listener?: (exchange: CompletedRequest) => void) {
    this.#listener = listener;
    this.environment = environment;
    this.connection = connection;
    this.#throttle = new Throttle(environment);
  }

  /**
   * Sends one request. Only a 429 is retried here: after any other failure a write may have been stored, and the caller
   * must check.
   */
  async request<T>(request: ApiRequest): Promise<T> {
    const { clock, random, timing } = this.environment;
    for (let attempt = 1; ; attempt++) {
      try {
        const answer = await this.#exchange(request, timing.request, false, async ({ body }) =>
          request.isList ? parseList(body) : parseLimitedObject(await readBodyText(body)),
        );
        return answer as T;
      } catch (error) {
        if (!hasStatus(error, 429) || error.retryAfter > LONGEST_OWN_WAIT || attempt === ATTEMPTS_WHILE_BUSY) {
          throw error;
        }
        await sleep(clock, error.retryAfter * (1 + random() / 10), request.signal);
      }
    }
  }

  /**
   * Opens a watch. It emits `undefined` once the server has accepted, and then each line's JSON. It fails if the watch
   * is still open at the deadline.
   */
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
          for (const line of lines) if (line) subscriber.next(parseWatchEvent(line) as T);
        }
      }).then(
        () => subscriber.complete(),
        (error: unknown) => subscriber.error(error),
      );
      return () => stop.abort(UNSUBSCRIBED);
    });
  }

  async #exchange<T>(
    { method = "GET", path, query = {}, body, patch, accept = "application/json", signal, token, isList }: ApiRequest,
    deadline: number,
    longLived: boolean,
    read: (response: HttpResponse) => Promise<T>,
  ): Promise<T> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
    const search = new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)])).toString();
    const text = body === undefined ? undefined : encodeBody(body, patch);
    const headers = { accept, ...(text && { "content-type": patch ? PATCH_TYPES[patch] : "application/json" }) };

    await this.#throttle.wait(path, signal);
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
      const response = await this.connection.send({
        method,
        path: target,
        headers,
        body: text,
        signal: stop.signal,
        longLived,
        compressible: isList,
        token,
      });
      ({ status } = response);
      this.#throttle.record(path, status);
      if (status < 300) {
        tell(status);
        return await read(response);
      }
      const isJson = String(response.headers["content-type"]).includes("json");
      const answer = await readBodyText(response.body);
      const refusal = toApiError(status, isJson ? JSON.parse(answer) : undefined);
      const seconds = Number(response.headers["retry-after"]) || (status === 429 ? 1 : 0);
      refusal.retryAfter = Math.min(Math.max(0, seconds) * 1000, LONGEST_RETRY_AFTER);
      tell(status, token === undefined ? refusal : undefined);
      throw refusal;
    } catch (error) {
      signal?.throwIfAborted();
      if (error instanceof ApiError) throw error;
      this.#throttle.record(path);
      if (status === undefined) tell(undefined);
      if ((error as NodeJS.ErrnoException).code === "ERR_CREDENTIALS") throw error;
      const cause: unknown = stop.signal.reason ?? error;
      throw new NoAnswer(`No answer from the API server at ${this.connection.server}: ${describeCause(cause)}`, {
        cause,
      });
    } finally {
      timer.unsubscribe();
      signal?.removeEventListener("abort", abort);
    }
  }
}

function encodeBody(body: unknown, patch: ApiRequest["patch"]): string {
  const text = stringifyJson(body);
  // The `test` of a JSON patch compares strings in their encoded form, and Go encodes these characters as escapes.
  return patch === "json" ? text.replace(/[<>&]/g, escapeCharacter) : text;
}

async function readBodyText(body: AsyncIterable<string>): Promise<string> {
  let text = "";
  for await (const chunk of body) text += chunk;
  return text;
}

function describeCause(error: unknown): string {
  // A parser's message quotes its input, which may be part of a Secret.
  if (error instanceof SyntaxError) return "what came back is not JSON";
  return messageOf(error instanceof AggregateError ? error.errors[0] : error);
}
