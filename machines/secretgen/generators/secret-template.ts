import { type KubeObject, TerminalError } from "kubactor";
import { z } from "zod";
import { strings } from "../limits.ts";
import { mapValues, pickCopyable, type SecretStrings } from "../secrets.ts";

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

export type TemplatedResource = KubeObject & { spec: { secretTemplate?: Template } };

export interface SecretDefaults {
  type: string;
  stringData: SecretStrings;
}

export function chooseStringData(
  { spec: { secretTemplate: { stringData = {} } = {} } }: TemplatedResource,
  defaults: SecretDefaults,
): SecretStrings {
  return Object.keys(stringData).length > 0 ? stringData : defaults.stringData;
}

/** Returns the labels and annotations that a generated Secret takes from its resource. */
export function buildSecretMetadata({ metadata, spec }: TemplatedResource): {
  labels: SecretStrings;
  annotations: SecretStrings;
} {
  const { labels, annotations } = spec.secretTemplate?.metadata ?? {};
  return {
    labels: pickCopyable({ ...metadata.labels, ...labels }),
    annotations: pickCopyable({ ...metadata.annotations, ...annotations }),
  };
}

/** Builds a generated Secret from the resource's template, or its kind's defaults, and the generated values. */
export function buildSecret(
  resource: TemplatedResource,
  defaults: SecretDefaults,
  values: SecretStrings,
): SecretDefaults & { metadata: { name: string; labels: SecretStrings; annotations: SecretStrings } } {
  const template = resource.spec.secretTemplate ?? {};
  const budget = { left: SECRET_LIMIT };
  return {
    metadata: { name: resource.metadata.name, ...buildSecretMetadata(resource) },
    type: template.type || defaults.type,
    stringData: mapValues(chooseStringData(resource, defaults), (text) => expandVariables(text, values, budget)),
  };
}

/**
 * Expands `$(name)` and `$$` in a single scan, so that an inserted value is never expanded itself. All other text stays
 * as written.
 */
export function expandVariables(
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
