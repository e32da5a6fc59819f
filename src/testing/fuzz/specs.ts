import { isDeepStrictEqual } from "node:util";
import type { CompiledController } from "../../core/controller.ts";
import type { Crd } from "../../resource/crd/crd.ts";
import { toOpenApi } from "../../resource/crd/openapi/convert.ts";
import type { OpenApiSchema } from "../../resource/crd/openapi/schema.ts";
import { type Kind, type KubeObject, sameKind } from "../../resource/object.ts";
import { parseObject } from "../../resource/resource.ts";
import type { Chance } from "./chance.ts";
import { contentOf, type ExampleObject } from "./examples.ts";
import { ValueSource } from "./values.ts";

type Content = Record<string, unknown>;

interface CrdSpec {
  group: string;
  names: { kind: string };
  versions: { name: string; schema?: { openAPIV3Schema?: OpenApiSchema } }[];
}

/** How often a draw that the schema refuses, or that changes nothing, is repeated. */
const DRAWS = 12;

/** Draws valid specs, and the data of commands, for one controller. */
export class SpecSource {
  readonly #controller: CompiledController;
  readonly #contents: Content[];
  readonly #schema: OpenApiSchema;
  readonly #values: ValueSource;

  constructor(controller: CompiledController, all: readonly ExampleObject[], crds: readonly Crd[]) {
    const examples = all.filter(({ kind }) => sameKind(kind, controller.resource));
    this.#controller = controller;
    this.#contents = examples.map(({ draft }) => contentOf(draft));
    this.#values = new ValueSource(
      this.#contents,
      examples.map(({ draft }) => draft.metadata.name),
    );
    const spec = findSpecSchema(controller.resource, crds);
    this.#schema = spec ? { properties: { spec }, required: ["spec"] } : { required: ["spec"] };
  }

  /** Keeps content that has led to a new state, so that it is drawn again as an example's is. */
  remember(content: Content): void {
    if (!this.#contents.some((known) => isDeepStrictEqual(known, content))) this.#contents.push(content);
  }

  /** Returns other valid content: that of an example or a remembered one, or `content` with a few changes. Undefined if it finds none. */
  change(chance: Chance, content: Content): Content | undefined {
    for (let draw = 0; draw < DRAWS; draw++) {
      let changed = content;
      if (chance.happens(0.3)) changed = chance.pick(this.#contents) ?? content;
      else {
        do changed = this.#values.change(chance, this.#schema, changed) as Content;
        while (chance.happens(0.35));
      }
      if (isDeepStrictEqual(changed, content)) continue;
      if (!parseObject(this.#controller.resource, structuredClone(changed) as unknown as KubeObject).invalid) {
        return changed;
      }
    }
    return undefined;
  }

  /** Draws the data of a command. Undefined if it finds none that the schema takes. */
  drawCommand(chance: Chance, command: string): { data: unknown } | undefined {
    const schema = this.#controller.commands[command];
    if (!schema || schema.type === "undefined" || schema.type === "void") return { data: undefined };
    for (let draw = 0; draw < DRAWS; draw++) {
      try {
        const isLeftOut = chance.happens(0.5);
        const data = isLeftOut ? undefined : this.#values.make(chance, toOpenApi(schema, command), command);
        if (schema.safeParse(structuredClone(data)).success) return { data };
      } catch {
        // The schema has no form in a CRD, or one of its refinements has thrown.
      }
    }
    return undefined;
  }
}

function findSpecSchema({ apiVersion, kind }: Kind, crds: readonly Crd[]): OpenApiSchema | undefined {
  const version = crds
    .map(({ spec }) => spec as CrdSpec)
    .flatMap(({ group, names, versions }) =>
      names.kind === kind ? versions.filter(({ name }) => `${group}/${name}` === apiVersion) : [],
    )[0];
  return version?.schema?.openAPIV3Schema?.properties?.spec;
}
