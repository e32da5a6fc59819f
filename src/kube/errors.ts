import { messageOf, shorten } from "../resource/errors.ts";
import { isRecord } from "../resource/object.ts";

/** The API server refused a request. */
export class ApiError extends Error {
  override name: string = "ApiError";
  /** The HTTP status, such as 404. */
  readonly status: number;
  /** The reason in the server's `Status`, such as `NotFound`. */
  readonly reason: string;
  /** The paths of the fields that the server refused. */
  readonly fields: readonly string[];
  /** @internal The milliseconds that the server asked us to wait before this request is repeated. */
  retryAfter: number = 0;

  constructor(status: number, reason: string, message: string, fields: readonly string[] = []) {
    super(message);
    this.status = status;
    this.reason = reason;
    this.fields = fields;
  }
}

/** No answer came, so a write may or may not have been stored. */
export class NoAnswer extends Error {
  override name: string = "NoAnswer";
}

/**
 * Turns an error response into an `ApiError`. If the body is not a `Status`, as from a proxy, only the code is used.
 */
export function toApiError(code: number, body: unknown): ApiError {
  const { reason, message, details } = isRecord(body) ? body : {};
  const causes = isRecord(details) && Array.isArray(details.causes) ? details.causes.filter(isRecord) : [];
  return new ApiError(
    code,
    typeof reason === "string" ? reason : "",
    typeof message === "string" ? message : `the API server answered ${code}`,
    causes.map(({ field }) => field).filter((field) => typeof field === "string"),
  );
}

export function hasStatus(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.status);
}

/**
 * Turns "no such object" into `undefined`, as in `request.catch(ifMissing)`. A kind or version that is not served
 * also answers 404, but says nothing about its objects, which may live on under another version.
 */
export function ifMissing(error: unknown): undefined {
  if (hasStatus(error, 404) && error.reason === "NotFound" && /"[^"]+" not found/.test(error.message)) return undefined;
  throw error;
}

/** Turns the failed `test` of a JSON patch into a 409 Conflict. The server reports it as a 422 that names no cause. */
export function asConflict(error: unknown): unknown {
  const hasFailedTest =
    hasStatus(error, 422) && error.fields.length === 0 && /rejected our request/.test(error.message);
  return hasFailedTest ? new ApiError(409, "Conflict", "the object has been modified") : error;
}

/** Whether the server refuses what a write holds, so that sending the same again is of no use. */
export function isRefusal(error: unknown): error is ApiError {
  // etcd's refusal of a large object reaches us as a 500.
  const isTooLarge = hasStatus(error, 500) && /too large|larger than max/.test(error.message);
  return isTooLarge || hasStatus(error, 400, 413, 422) || (hasStatus(error, 403) && !findMissingRight(error));
}

/** Whether the server refuses a write because it changes an immutable field. */
export function isAboutImmutable({ message }: ApiError): boolean {
  // Quoted text is removed first, because it comes from the user and may contain the same words.
  const ownWords = message.replace(/"(\\.|[^"\\])*"/g, "");
  return /immutable|may not change|cannot change|updates to statefulset spec/i.test(ownWords);
}

/** The least time to wait before repeating what failed with this error. */
export function findRetryAfter(error: unknown): number {
  return error instanceof ApiError ? error.retryAfter : 0;
}

/**
 * Matches the authorizer's message, and the command policy's. A quota, a webhook or a terminating namespace also gives
 * a 403, with no right missing.
 */
const MISSING_RIGHT =
  /cannot \w+ (resource "[^"]+" in API group "[^"]*"|path ").*|is attempting to grant RBAC permissions[^]*|lacks the verb \S+ on [^\s,]+/;

/** The right that a request lacked, in the server's words, if that is why it failed. */
export function findMissingRight(error: unknown): string | undefined {
  return hasStatus(error, 403) ? MISSING_RIGHT.exec(error.message)?.[0].replaceAll("\n", " ") : undefined;
}

/** The failure of a request as one or two sentences, with the next step where there is one. */
export function explainError(error: unknown): string {
  const message = messageOf(error).replace(/\.$/, "");
  if (hasStatus(error, 401)) {
    return "The API server does not accept the credentials. Log in again, or choose another --context.";
  }
  if (findMissingRight(error)) return shorten(`${message}. Grant that right with a Role or ClusterRole.`);
  if (error instanceof NoAnswer) {
    return `${message}. Check that the cluster is running, and that --kubeconfig and --context name it.`;
  }
  return /[?!]$/.test(message) ? message : `${message}.`;
}
