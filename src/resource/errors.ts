import type { ZodError } from "zod";

// The symbol is registered, so that the error is recognised even if its module imports another copy of kubactor.
const TERMINAL: unique symbol = Symbol.for("kubactor.terminal");

/** Thrown by a task when trying again cannot help. The task is retried only after its resource or a dependent changes. */
export class TerminalError extends Error {
  override name: string = "TerminalError";
  readonly [TERMINAL]: boolean = true;
}

/** What `onError` receives for a `resume: "fail"` task that may have begun in an earlier process. */
export class Interrupted extends Error {
  override name: string = "Interrupted";
}

/** What `onError` receives for a `spec: "taken"` task when the resource has a change that the machine has not taken. */
export class Superseded extends Error {
  override name: string = "Superseded";
}

/** What `onError` receives from `Resource.child` when the child is stalled or has failed. */
export class ChildFailed extends TerminalError {
  override name: string = "ChildFailed";
  /** The reason that the child itself gives, such as `BackoffLimitExceeded`. */
  readonly reason: string | undefined;

  constructor(message: string, reason?: string) {
    super(message);
    this.reason = reason;
  }
}

/** What `kube.apply` throws if a child that it must recreate takes time to go. */
export class AwaitingDeletion extends Error {
  override name: string = "AwaitingDeletion";
}

export function isTerminal(error: unknown): boolean {
  return typeof error === "object" && error !== null && TERMINAL in error;
}

const MESSAGE_LIMIT = 1024;

/** The message of whatever was thrown, short enough to store. An object that is not an error may hold anything, so it is not shown. */
export function messageOf(error: unknown): string {
  if (typeof error === "string") return shorten(error);
  if (typeof error !== "object" || error === null) return shorten(String(error));
  const { message, name } = error as { message?: unknown; name?: unknown };
  const text = [message, name].find((part) => typeof part === "string" && part !== "");
  return typeof text === "string" ? shorten(text) : "an object with no message was thrown";
}

/** The file and line of the author's code that threw, if the stack tells. */
export function findThrowSite(error: unknown): string | undefined {
  const frames = error instanceof Error ? (error.stack ?? "").replace(error.message, "") : "";
  const own = new URL("..", import.meta.url).pathname;
  return frames
    .match(/(?<=[ (]|file:\/\/)\/[^\s()]+:\d+(?=:\d+)/g)
    ?.find((frame) => !frame.startsWith(own) && !frame.includes("/node_modules/"));
}

/** Cuts a text to `limit` characters, ending it with an ellipsis. */
export function shorten(text: string, limit: number = MESSAGE_LIMIT): string {
  // A cut can split a surrogate pair, which the server would store differently.
  return (text.length > limit ? `${text.slice(0, limit - 1)}…` : text).toWellFormed();
}

/** Describes the first few issues, each as `spec.ports[0].name: …`. Values are never shown. */
export function describeIssues(root: string, error: ZodError): string {
  const lines = error.issues.slice(0, 5).map(({ path, message }) => {
    const field = path.map((part) => (typeof part === "number" ? `[${part}]` : `.${String(part)}`)).join("");
    return `${root}${field}: ${message}`;
  });
  const more = error.issues.length - lines.length;
  return shorten(lines.join("; ") + (more > 0 ? ` (and ${more} more)` : ""));
}
