import type { z } from "zod";
import type { Condition, Draft, KubeObject } from "./object.ts";
import { type OptionNames, refuseUnknownOptions } from "./options.ts";
import { createResource, type PreviousVersion, type Resource, type ResourceDefinition } from "./resource.ts";

interface StandardStatus {
  phase?: string;
  observedGeneration?: number;
  conditions?: Condition[];
}

/** Flattens an intersection into one object type, which is easier to read in the compiler's messages. */
type Flat<T> = { [K in keyof T]: T[K] } & {};

/** Status is never parsed, so its type must fit both the input and the output of its schema. */
type BothSides<T extends z.ZodType> = [z.output<T>] extends [z.input<T>] ? z.output<T> : z.input<T> & z.output<T>;

export interface CustomObject<TSpec, TStatus> extends KubeObject {
  spec: TSpec;
  status?: Flat<Partial<TStatus> & Omit<StandardStatus, keyof TStatus>>;
}

type CommandEvents<TCommands extends Record<string, z.ZodType>> = {
  [K in keyof TCommands & string]: { type: K; data: z.output<TCommands[K]> };
}[keyof TCommands & string];

type SentCommands<TCommands extends Record<string, z.ZodType>> = {
  [K in keyof TCommands & string]: { type: K; data: z.input<TCommands[K]> };
}[keyof TCommands & string];

const OPTIONS: OptionNames<ResourceDefinition> = {
  group: true,
  version: true,
  kind: true,
  scope: true,
  plural: true,
  shortNames: true,
  description: true,
  spec: true,
  status: true,
  commands: true,
  previous: true,
  scale: true,
  selectableFields: true,
  printerColumns: true,
  rules: true,
  deletionRules: true,
};
const VERSION_OPTIONS: OptionNames<PreviousVersion> = {
  spec: true,
  up: true,
  down: true,
  served: true,
  scale: true,
  selectableFields: true,
  printerColumns: true,
};
const LABEL = /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/;
const GROUP = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$/;

/** Defines a custom resource. Its CRD, and the types of its machine and tasks, follow from the schemas. */
export function defineResource<
  TSpec extends z.ZodType,
  TStatus extends z.ZodType = z.ZodType<object>,
  TCommands extends Record<string, z.ZodType> = Record<never, z.ZodType>,
  TPrevious extends Record<string, z.ZodType> = Record<never, z.ZodType>,
>(
  definition: ResourceDefinition<TSpec, TStatus, TCommands, TPrevious>,
): Resource<
  CustomObject<z.output<TSpec>, BothSides<TStatus>>,
  CommandEvents<TCommands>,
  Draft<{ spec: z.input<TSpec> }>,
  SentCommands<TCommands>
> {
  const { group, version, kind, scope } = definition;
  const need = (holds: boolean, what: string): void => {
    if (!holds) throw new Error(`The resource ${kind} cannot be defined: ${what}.`);
  };
  refuseUnknownOptions(definition, OPTIONS, `the resource ${kind}`);
  need(/^[A-Z][A-Za-z0-9]{0,58}$/.test(kind), "its kind must be a name in CamelCase, such as Website");
  const plural = definition.plural ?? pluralize(kind.toLowerCase());
  need(GROUP.test(group), `its group must be a domain with a dot, such as example.com, not "${group}"`);
  for (const name of [version, plural, ...(definition.shortNames ?? [])]) {
    need(typeof name === "string" && LABEL.test(name), `its version and names must be in lower case, unlike "${name}"`);
  }
  need(typeof definition.spec?.safeParse === "function", "its spec must be a zod schema, such as z.object({})");
  for (const name of Object.keys(definition.commands ?? {})) {
    need(/^[A-Za-z][\w-]{0,62}$/.test(name), `a command's name must be one word, such as Approve, not "${name}"`);
  }
  for (const [name, other] of Object.entries<PreviousVersion>(definition.previous ?? {})) {
    need(LABEL.test(name) && name !== version, `"${name}" cannot be the name of a previous version`);
    refuseUnknownOptions(other, VERSION_OPTIONS, `the version ${name} of ${kind}`);
    need(
      [typeof other.spec?.safeParse, typeof other.up, typeof other.down].every((type) => type === "function"),
      `its version ${name} needs a spec, which is a zod schema, and the functions up and down`,
    );
  }
  return createResource({
    apiVersion: `${group}/${version}`,
    kind,
    location: { plural, namespaced: scope !== "Cluster" },
    definition,
  });
}

export function pluralize(singular: string): string {
  if (/(s|x|z|ch|sh)$/.test(singular)) return `${singular}es`;
  return /[^aeiou]y$/.test(singular) ? `${singular.slice(0, -1)}ies` : `${singular}s`;
}
