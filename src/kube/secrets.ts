import { isRecord, type Kind } from "../resource/object.ts";
import type { Body } from "./applied.ts";
import { ApiError } from "./errors.ts";

function isSecret({ apiVersion, kind }: Kind): boolean {
  return apiVersion === "v1" && kind === "Secret";
}

/** Moves a Secret's `stringData` into `data`. The server never stores the former, so an edit to it would go unnoticed. */
export function withEncodedData(body: Body): Body {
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

/** Shorter values turn up in any message by chance. */
const SHORTEST_HIDDEN = 4;

/** The server quotes what it refuses, and the message goes on into status and logs. */
export function withoutValues(error: unknown, kind: Kind, sent: unknown): unknown {
  if (!(error instanceof ApiError) || !isSecret(kind) || !isRecord(sent)) return error;
  const texts = [sent.data, sent.stringData].flatMap((part) => (isRecord(part) ? Object.values(part) : []));
  const forms = texts
    .filter((text) => typeof text === "string")
    .flatMap((text) => [text, Buffer.from(text, "base64").toString()])
    .flatMap((text) => [text, JSON.stringify(text).slice(1, -1)])
    .filter((text) => text.length >= SHORTEST_HIDDEN)
    // Or a value that is part of another would leave the rest of that one showing.
    .sort((a, b) => b.length - a.length);
  // A refused patch is quoted whole, with the values that the Secret already had.
  const unquoted = error.message.replace(/Invalid value: "(\\.|[^"\\])*\\"data\\"(\\.|[^"\\])*"/g, "Invalid value");
  const message = forms.reduce((text, form) => text.replaceAll(form, "[hidden]"), unquoted);
  return new ApiError(error.status, error.reason, message, error.fields);
}
