import { parseJson, stringifyJson } from "../../resource/formats/json-text.ts";
import type { KubeObject } from "../../resource/object.ts";
import { type Document, equal } from "./json.ts";
import type { ServedKind } from "./kinds/served.ts";
import { StatusError } from "./status-error.ts";

/** A validating webhook. As with those that kubactor deploys, it is not asked about an edit of metadata or status. */
export interface MemoryWebhook {
  name: string;
  apiVersion: string;
  kind: string;
  /** Resolves to why the write is refused, if it is. It rejects if the webhook is down and must not be skipped. */
  review(object: KubeObject, previous: KubeObject | undefined): Promise<string | undefined>;
}

/**
 * Interrupts a write, which is made at once and cannot wait for a webhook. The connection calls `review`, and if that
 * finds nothing, it repeats the request with the `approval`.
 */
export class ReviewNeeded extends Error {
  readonly approval: Approval;
  readonly review: () => Promise<StatusError | undefined>;

  constructor(approval: Approval, review: ReviewNeeded["review"]) {
    super("The write needs a review.");
    this.approval = approval;
    this.review = review;
  }
}

/** It holds as long as the stored content is the one that the webhooks saw. */
export interface Approval {
  previousContent: unknown;
}

/** Throws `ReviewNeeded` if a webhook has yet to see this write. */
export function requireApproval(
  { webhooks = [], approval }: { webhooks?: readonly MemoryWebhook[]; approval?: Approval | undefined },
  { apiVersion, kind }: ServedKind,
  object: Document,
  old: Document | undefined,
): void {
  const asked = webhooks.filter((webhook) => webhook.apiVersion === apiVersion && webhook.kind === kind);
  if (asked.length === 0) return;
  const previousContent = old && pickContent(old);
  if (equal(pickContent(object), previousContent)) return;
  if (approval && equal(approval.previousContent, previousContent)) return;
  const copy = <T>(value: T): T => (value === undefined ? value : (parseJson(stringifyJson(value)) as T));
  throw new ReviewNeeded({ previousContent }, async () => {
    for (const webhook of asked) {
      try {
        const fault = await webhook.review(copy(object), copy(old));
        if (fault) {
          return new StatusError(422, "Invalid", `admission webhook "${webhook.name}" denied the request: ${fault}`);
        }
      } catch (error) {
        const message = `Internal error occurred: failed calling webhook "${webhook.name}": ${(error as Error).message}`;
        return new StatusError(500, "InternalError", message);
      }
    }
    return undefined;
  });
}

/** An object's spec, or what stands in its place, such as a ConfigMap's data. */
function pickContent({ apiVersion: _version, metadata: _metadata, status: _status, ...content }: Document): object {
  return content;
}
