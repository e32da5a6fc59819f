import { stringify } from "yaml";
import { stringifyJson } from "../resource/formats/json-text.ts";

/** A string, an empty object or list, or a punctuation mark. */
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]/g;

/** Formats objects as YAML documents that `kubectl apply -f` reads. */
export function formatYaml(objects: readonly object[]): string {
  // Kubernetes reads YAML 1.1, where words such as `on` and `no` need quotes.
  const options = { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false } as const;
  return objects.map((object) => stringify(object, options)).join("---\n");
}

/** Formats objects as indented JSON, one after the other. Unlike `JSON.stringify`, it can write a `bigint`. */
export function formatJson(objects: readonly object[]): string {
  return objects.map((object) => `${indentJson(stringifyJson(object))}\n`).join("");
}

function indentJson(compact: string): string {
  let depth = 0;
  const breakLine = (): string => `\n${"  ".repeat(depth)}`;
  return compact.replace(JSON_TOKEN, (token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + breakLine();
    }
    if (token === "}" || token === "]") {
      depth--;
      return breakLine() + token;
    }
    if (token === ",") return token + breakLine();
    return token === ":" ? ": " : token;
  });
}
