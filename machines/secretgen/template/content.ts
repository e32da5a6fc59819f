import { messageOf, TerminalError } from "kubactor";
import type { Budget } from "../jsonpath/evaluate.ts";
import { type SecretContent, encodeBase64, mapValues } from "../secrets.ts";
import { expandExpressions } from "./expand.ts";
import type { SecretTemplate } from "./resource.ts";

/** Renders the Secret's content from a template. If a part fails, it throws secretgen-controller's message for it. */
export function renderContent(
  template: NonNullable<SecretTemplate["spec"]["template"]>,
  inputs: object,
  budget: Budget,
): SecretContent {
  const part = (
    name: string,
    texts: Record<string, string> | undefined,
    finish: (text: string) => string = String,
  ): Record<string, string> => {
    try {
      return mapValues(texts, (text) => finish(expandExpressions(text, inputs, budget)));
    } catch (error) {
      throw new TerminalError(`templating ${name}: ${messageOf(error)}`);
    }
  };
  return {
    data: { ...part("data", template.data, normalizeBase64), ...part("stringData", template.stringData, encodeBase64) },
    annotations: part("annotations", template.metadata?.annotations),
    labels: part("labels", template.metadata?.labels),
    type: part("type", { type: template.type ?? "" }).type || "Opaque",
  };
}

/** Validates and normalizes base64. Node would skip invalid characters, and so silently store a wrong value. */
function normalizeBase64(given: string): string {
  const text = given.replace(/[\r\n]/g, "");
  const validLength = /^[A-Za-z0-9+/]*={0,2}/.exec(text)?.[0].length ?? 0;
  if (validLength < text.length || text.length % 4 !== 0) {
    const place = validLength < text.length ? validLength : text.length - (text.length % 4);
    throw new Error(`failed decoding base64 from a Secret: illegal base64 data at input byte ${place}`);
  }
  return Buffer.from(text, "base64").toString("base64");
}
