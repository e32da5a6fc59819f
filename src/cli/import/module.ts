import { PRESERVE } from "../../resource/crd/openapi/schema.ts";
import type { ImportedKind } from "./crd.ts";
import { renderComment, renderObject, renderType } from "./types.ts";

/** Renders a TypeScript module that exports each kind with its types. */
export function renderModule(kinds: readonly ImportedKind[]): string {
  const taken = new Set(["ObjectOf"]);
  const claim = (wanted: string): string => {
    let name = wanted;
    for (let count = 2; taken.has(name); count++) name = `${wanted}${count}`;
    taken.add(name);
    return name;
  };
  // The kinds get their names before their specs and statuses do, so that a kind called FooSpec keeps its name beside a
  // kind Foo.
  const named = kinds.map((kind) => ({ ...kind, name: claim(capitalise(kind.kind)) }));
  const blocks = named.flatMap((kind) => renderDeclarations(kind, claim));
  return `${['import { externalResource, type ObjectOf } from "kubactor";', ...blocks].join("\n\n")}\n`;
}

function renderDeclarations(imported: ImportedKind & { name: string }, claim: (name: string) => string): string[] {
  const { name, group, version, kind, plural, scope, schema } = imported;
  const { apiVersion: _apiVersion, kind: _kind, metadata: _metadata, ...properties } = schema.properties ?? {};
  const parts = Object.entries(properties)
    .filter(([key]) => key === "spec" || key === "status")
    .map(([key, part]) => ({ key, part, alias: claim(name + capitalise(key)) }));
  const aliases = new Map(parts.map(({ key, alias }) => [key, alias]));
  const root = { properties, required: schema.required, [PRESERVE]: schema[PRESERVE] };
  const type = Object.keys(properties).length > 0 ? `<${renderObject(root, "", aliases)}>` : "";
  const description = [schema.description?.trim(), checkpointAdvice(imported)].filter(Boolean).join("\n\n");
  const given = `"${group}/${version}", "${kind}", { plural: "${plural}", scope: "${scope}" }`;
  return [
    `${renderComment({ description }, "")}export const ${name} = externalResource${type}(${given});\nexport type ${name} = ObjectOf<typeof ${name}>;`,
    ...parts.map(({ part, alias }) => `export type ${alias} = ${renderType(part)};`),
  ];
}

function checkpointAdvice({ schema, hasStatusSubresource }: ImportedKind): string | undefined {
  const status = schema.properties?.status;
  const checkpointField = status?.properties?.machine ?? status ?? schema;
  return hasStatusSubresource && checkpointField[PRESERVE]
    ? undefined
    : 'Its status has no room for a checkpoint, so a controller for it needs `checkpoint: "memory"`.';
}

function capitalise(word: string): string {
  return word.replace(/(?:^|-+)(.?)/g, (_, first: string) => first.toUpperCase());
}
