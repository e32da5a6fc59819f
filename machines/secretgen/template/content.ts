import { messageOf, TerminalError } from "kubactor";
import type { Budget } from "../jsonpath/evaluate.ts";
import { type Content, encoded, mapValues } from "../secrets.ts";
import { expand } from "./expand.ts";
import type { SecretTemplate } from "./resource.ts";

/** Renders the Secret's content from a template. If a part fails, it throws secretgen-controller's message for it. */
export function contentOf(
  template: NonNullable<SecretTemplate["spec"]["template"]>,
  inputs: object,
  budget: Budget,
): Content {
  const part = (
    name: string,
    texts: Record<string, string> | undefined,
    finish: (text: string) => string = String,
  ): Record<string, string> => {
    try {
      return mapValues(texts, (text) => finish(expand(text, inputs, budget)));
    } catch (error) {
      throw new TerminalError(`templating ${name}: ${messageOf(error)}`);
    }
  };
  return {
    data: { ...part("data", template.data, checkedBase64), ...part("stringData", template.stringData, encoded) },
    annotations: part("annotations", template.metadata?.annotations),
    labels: part("labels", template.metadata?.labels),
    type: part("type", { type: template.type ?? "" }).type || "Opaque",
  };
}

/** Validates and normalizes base64. Node would skip invalid characters, and so silently store a wrong value. */
function checkedBase64(given: string): string {
  const text = given.replace(/[\r\n]/g, "");
  const sound = /^[A-Za-z0-9+/]*={0,2}/.exec(text)?.[0].length ?? 0;
  if (sound < text.length || text.length % 4 !== 0) {
    const place = sound < text.length ? sound : text.length - (text.length % 4);
    throw new Error(`failed decoding base64 from a Secret: illegal base64 data at input byte ${place}`);
  }
  return Buffer.from(text, "base64").toString("base64");
}
