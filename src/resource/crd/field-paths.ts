import { type OptionNames, refuseUnknownOptions } from "../options.ts";
import type { ScaleFields } from "../resource.ts";
import type { OpenApiSchema } from "./openapi/schema.ts";

// The API server accepts a path to a field that does not exist for `scale`, and then fails every request to it.

const SCALE_OPTIONS: OptionNames<ScaleFields> = { spec: true, status: true, selector: true };
const MOST_SELECTABLE = 8;

/** Builds a CRD's `scale` subresource. `title` names the kind in an error. */
export function buildScale(title: string, schema: OpenApiSchema, scale: ScaleFields): object {
  refuseUnknownOptions(scale, SCALE_OPTIONS, `the scale of ${title}`);
  const toPath = (option: keyof ScaleFields, types: string[], roots: string[]): string =>
    toJsonPath(schema, scale[option], { subject: `scale.${option} of ${title}`, types, roots });
  return {
    specReplicasPath: toPath("spec", ["integer"], ["spec"]),
    statusReplicasPath: toPath("status", ["integer"], ["status"]),
    labelSelectorPath: scale.selector && toPath("selector", ["string"], ["spec", "status"]),
  };
}

export function buildSelectableFields(title: string, schema: OpenApiSchema, paths: readonly string[]): object[] {
  if (paths.length > MOST_SELECTABLE) {
    throw new Error(`${title} has ${paths.length} selectableFields, and Kubernetes allows ${MOST_SELECTABLE}.`);
  }
  const subject = `Each of the selectableFields of ${title}`;
  const need = { subject, types: ["string", "integer", "boolean"], roots: ["spec", "status"] };
  return paths.map((path) => ({ jsonPath: toJsonPath(schema, path, need) }));
}

function toJsonPath(
  schema: OpenApiSchema,
  path: unknown,
  { subject, types, roots }: { subject: string; types: string[]; roots: string[] },
): string {
  const keys = String(path).replace(/^\./, "").split(".");
  const field = keys.reduce<OpenApiSchema | undefined>((parent, key) => parent?.properties?.[key], schema);
  if (roots.includes(keys[0] ?? "") && types.includes(field?.type ?? "")) return `.${keys.join(".")}`;
  throw new Error(
    `${subject} must be the path of a field in ${roots.join(" or ")} of the type ${types.join(" or ")}, and "${String(path)}" is not.`,
  );
}
