import { type KubeObject, TerminalError } from "kubactor";
import { z } from "zod";
import { strings } from "../limits.ts";
import { mapValues, transferable } from "../secrets.ts";

export const secretTemplate = z
  .object({
    metadata: z.object({ labels: strings.optional(), annotations: strings.optional() }).optional(),
    type: z.string().optional().describe("In place of the Secret's default type."),
    stringData: strings
      .optional()
      .describe("In place of the default keys. $(name) gives a generated value, and $$ gives $."),
  })
  .describe("How the Secret should look.");

type Template = z.output<typeof secretTemplate>;

/** Kubernetes limits the data of one Secret to this many bytes. */
const SECRET_LIMIT = 1024 * 1024;

type Strings = Record<string, string>;
export type Templated = KubeObject & { spec: { secretTemplate?: Template } };

export interface Defaults {
  type: string;
  stringData: Strings;
}

export function keysOf({ spec: { secretTemplate: { stringData = {} } = {} } }: Templated, defaults: Defaults): Strings {
  return Object.keys(stringData).length > 0 ? stringData : defaults.stringData;
}

/** Returns the labels and annotations that a generated Secret takes from its resource. */
export function metadataFor({ metadata, spec }: Templated): { labels: Strings; annotations: Strings } {
  const { labels, annotations } = spec.secretTemplate?.metadata ?? {};
  return {
    labels: transferable({ ...metadata.labels, ...labels }),
    annotations: transferable({ ...metadata.annotations, ...annotations }),
  };
}

/** Builds a generated Secret from the resource's template, or its kind's defaults, and the generated values. */
export function secretFor(
  resource: Templated,
  defaults: Defaults,
  values: Strings,
): Defaults & { metadata: { name: string; labels: Strings; annotations: Strings } } {
  const template = resource.spec.secretTemplate ?? {};
  const budget = { left: SECRET_LIMIT };
  return {
    metadata: { name: resource.metadata.name, ...metadataFor(resource) },
    type: template.type || defaults.type,
    stringData: mapValues(keysOf(resource, defaults), (text) => expand(text, values, budget)),
  };
}

/**
 * Expands `$(name)` and `$$` in a single scan, so that an inserted value is never expanded itself. All other text stays
 * as written.
 */
export function expand(
  text: string,
  values: Record<string, string>,
  budget: { left: number } = { left: SECRET_LIMIT },
): string {
  // The closing bracket is optional in the pattern, which keeps the search linear in text with many unclosed `$(`.
  return text.replace(/\$\$|\$\(([^)]*)(\)?)/g, (written: string, name?: string, closed?: string) => {
    if (name === undefined) return "$";
    if (!closed) return written.replaceAll("$$", () => "$");
    const value = Object.hasOwn(values, name) ? (values[name] as string) : written;
    budget.left -= value.length;
    if (budget.left < 0) {
      throw new TerminalError("spec.secretTemplate.stringData: expands to more than the 1 MiB that a Secret can hold");
    }
    return value;
  });
}
