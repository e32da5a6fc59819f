import { z } from "zod";
import type { CompiledController } from "../../../src/core/controller.ts";
import { observe } from "../../../src/core/step/observe.ts";
import type { Manifest } from "../../../src/resource/crd/admission-policy.ts";
import { CRD } from "../../../src/resource/crd/crd.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import { type KubeObject, keyOf, sameKind } from "../../../src/resource/object.ts";

export type JsonSchema = z.core.JSONSchema._JSONSchema | undefined;

export function findSpecSchema({ resource: { definition } }: CompiledController): JsonSchema {
  return definition && z.toJSONSchema(definition.spec, { io: "input", unrepresentable: "any" });
}

/** Returns the first of the examples that the controller serves, or else the smallest object that its schema allows. */
export function chooseFirstObject(controller: CompiledController, examples: readonly Manifest[]): Manifest {
  const { resource, options } = controller;
  const isServed = (example: Manifest): boolean =>
    sameKind(example, resource) && observe(controller, example as unknown as KubeObject).matches;
  const schema = findSpecSchema(controller);
  const metadata = { name: "example", labels: options.selector?.matchLabels };
  const spec = resource.builtIn ? undefined : schema ? createMinimalValue(schema) : {};
  return examples.find(isServed) ?? { apiVersion: resource.apiVersion, kind: resource.kind, metadata, spec };
}

/**
 * Lists the examples to create beside `first`. One that has a controller may be slow, or wait for answers of its own. So
 * it is created only if its kind is watched or sent to, or if `first` mentions its name, directly or through others.
 */
export function listCompanions(
  first: Manifest,
  manifests: readonly Manifest[],
  { options: { watches = [], sends = [] } }: CompiledController,
  controllers: readonly CompiledController[],
): Manifest[] {
  const others = manifests.filter(
    (other) => !sameKind(other, CRD) && !(sameKind(other, first) && keyOf(other.metadata) === keyOf(first.metadata)),
  );
  const neededKinds = [...watches.map(({ resource }) => resource), ...sends];
  const hasController = (other: Manifest): boolean => controllers.some(({ resource }) => sameKind(resource, other));
  const isNeeded = (other: Manifest): boolean => neededKinds.some((kind) => sameKind(kind, other));
  // The loop also visits what is added to the set while it runs.
  const chosen = new Set([first, ...others.filter(isNeeded)]);
  for (const manifest of chosen) {
    const text = stringifyJson(manifest);
    for (const other of others) if (text.includes(stringifyJson(other.metadata.name))) chosen.add(other);
  }
  return others.filter((other) => chosen.has(other) || !hasController(other));
}

/** Makes a value with only what the schema requires. If that is invalid, the page says so and lets it be edited. */
function createMinimalValue(given: JsonSchema): unknown {
  const schema = typeof given === "object" ? given : {};
  const [first] = schema.anyOf ?? schema.oneOf ?? [];
  if (first) return createMinimalValue(first);
  const fields = (schema.required ?? []).map((key) => [key, createMinimalValue(schema.properties?.[key])]);
  const number = Math.min(Math.max(schema.minimum ?? 1, 1), schema.maximum ?? Infinity);
  const byType = { object: Object.fromEntries(fields), array: [], boolean: false, number, integer: number };
  return schema.const ?? schema.enum?.[0] ?? byType[schema.type as keyof typeof byType] ?? "example";
}
