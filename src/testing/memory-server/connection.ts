import { isObservable, type Observable } from "rxjs";
import type { Connection, HttpRequest, HttpResponse } from "../../kube/transport/connection.ts";
import type { ApiResponse } from "./call.ts";

type Answer = ApiResponse | Observable<string>;
export type RequestHandler = (request: HttpRequest) => Answer | Promise<Answer>;
type Drop = (reason: unknown) => void;

/** Creates a connection whose requests are answered by a function, either at once or as a stream. */
export function connectTo(handle: RequestHandler): Connection {
  const open = new Set<Drop>();
  return {
    server: "memory://kubactor",
    trust: {},
    namespace: "default",
    async send(request: HttpRequest): Promise<HttpResponse> {
      // A watcher may send a request when it sees a change. That request must not begin inside the write that made the
      // change.
      await Promise.resolve();
      request.signal?.throwIfAborted();
      const begun = handle(request);
      // A watch must be subscribed to before any other request is answered, so only a promise is awaited.
      const answer = begun instanceof Promise ? await begun : begun;
      const headers = { "content-type": "application/json" };
      return isObservable(answer)
        ? { status: 200, headers, body: streamLines(answer, open, request.signal) }
        : { status: answer.status, headers, body: toBody(answer.text) };
    },
    close(): void {
      for (const drop of open) drop(new Error("the connection was closed"));
    },
  };
}

async function* toBody(text: string): AsyncIterable<string> {
  yield text;
}

/**
 * Turns the lines into a response body. It subscribes at once, so that no line is missed before the body is first read.
 */
function streamLines(
  lines: Observable<string>,
  open: Set<Drop>,
  signal: AbortSignal | undefined,
): AsyncIterable<string> {
  let unread = "";
  let dropped: { reason: unknown } | undefined;
  let wake: (() => void) | undefined;
  const subscription = lines.subscribe((line) => {
    unread += line;
    wake?.();
  });
  const drop: Drop = (reason) => {
    dropped = { reason };
    subscription.unsubscribe();
  };
  const abort = (): void => drop(signal?.reason);
  open.add(drop);
  signal?.addEventListener("abort", abort);
  subscription.add(() => {
    open.delete(drop);
    signal?.removeEventListener("abort", abort);
    wake?.();
  });

  async function* read(): AsyncIterable<string> {
    try {
      for (;;) {
        if (dropped) throw dropped.reason;
        const chunk = unread;
        unread = "";
        if (chunk) yield chunk;
        else if (subscription.closed) return;
        else await new Promise<void>((resolve) => (wake = resolve));
      }
    } finally {
      subscription.unsubscribe();
    }
  }
  return read();
}
