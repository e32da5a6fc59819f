import { isRecord, type Kind } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import type { ApplyBody } from "./apply-body.ts";
import { ApiError } from "../errors.ts";

export function isSecret({ apiVersion, kind }: Kind): boolean {
  return apiVersion === "v1" && kind === "Secret";
}

/**
 * Moves a Secret's `stringData` into `data`. The server never stores `stringData`, so drift from it could not be
 * detected.
 */
export function withEncodedData(body: ApplyBody): ApplyBody {
  const { stringData, ...rest } = body;
  if (!isSecret(body) || !isRecord(stringData)) return body;
  const encoded = Object.entries(stringData).map(([key, text]) => {
    if (text !== undefined && typeof text !== "string") {
      throw new Error(`stringData.${key} of the Secret "${body.metadata.name}" is not text.`);
    }
    return [key, text === undefined ? undefined : Buffer.from(text).toString("base64")];
  });
  return { ...rest, data: { ...(rest.data as object), ...Object.fromEntries(encoded) } };
}

/**
 * Removes a Secret's values from an error. The server quotes what it refuses, and a task may catch the error and pass
 * its message on.
 */
export function withoutValues(error: unknown, kind: Kind, sent: unknown): unknown {
  if (!(error instanceof ApiError) || !isSecret(kind)) return error;
  const secrets = new Redactor();
  secrets.addSecret(sent);
  // A refused patch is quoted whole, with the values that the Secret already had.
  const unquoted = error.message.replace(/Invalid value: "(\\.|[^"\\])*\\"data\\"(\\.|[^"\\])*"/g, "Invalid value");
  const { status, reason, fields, retryAfter } = error;
  return Object.assign(new ApiError(status, reason, secrets.redact(unquoted), fields), { retryAfter });
}
