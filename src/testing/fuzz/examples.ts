import { readdirSync, readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { CompiledController } from "../../core/controller.ts";
import { observe } from "../../core/step/observe.ts";
import { parseManifests } from "../../operands/manifests/documents.ts";
import { isRecord, type Kind, type KubeObject, keyOf, sameKind } from "../../resource/object.ts";
import { parseObject } from "../../resource/resource.ts";
import type { Example } from "./options.ts";

/** An object as `create` takes it. */
export type ObjectDraft = Pick<Example, "metadata"> & Record<string, unknown>;

export interface ExampleObject {
  kind: Kind;
  draft: ObjectDraft;
  /** The controller that serves it. With none, the object is only there because others need it. */
  controller: CompiledController | undefined;
}

/** Reads the option `examples`. Throws unless each is valid, and a controller serves at least one. */
export function readExamples(
  given: readonly (Example | string | URL)[],
  controllers: readonly CompiledController[],
): ExampleObject[] {
  const examples = given
    .flatMap((one) => (typeof one === "string" || one instanceof URL ? readManifests(one) : one))
    .map((example) => toExampleObject(example, controllers));
  if (examples.some(({ controller }) => controller)) return examples;
  const kinds = controllers.map(({ resource }) => `${resource.kind} in ${resource.apiVersion}`).join(", ");
  throw new Error(`No controller serves any of the examples. Give an object that matches one of: ${kinds}.`);
}

/** Finds the controller whose kind, selector and filter an object matches. */
export function findController(
  controllers: readonly CompiledController[],
  object: KubeObject,
): CompiledController | undefined {
  return controllers.find((one) => sameKind(one.resource, object) && observe(one, object).matches);
}

/** The fields of an object that its author writes beside the metadata: usually just `spec`. */
export function contentOf(object: object): Record<string, unknown> {
  const omitted = ["apiVersion", "kind", "metadata", "status"];
  return Object.fromEntries(Object.entries(object).filter(([key]) => !omitted.includes(key)));
}

function readManifests(source: string | URL): Example[] {
  const path = typeof source === "string" ? resolve(source) : fileURLToPath(source);
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) throw new Error(`The option examples names ${path}, which does not exist.`);
  const files = found.isDirectory()
    ? readdirSync(path)
        .filter((name) => /(?<!\bkustomization)\.(ya?ml|json)$/.test(name))
        .sort()
        .map((name) => join(path, name))
    : [path];
  return files.flatMap((file) => parseManifests(readFileSync(file), file).map(({ object }) => object));
}

function toExampleObject(example: Example, controllers: readonly CompiledController[]): ExampleObject {
  if (!isRecord(example) || typeof example.metadata?.name !== "string") {
    throw new Error("Each of the examples must be an object with metadata.name, or the path of a manifest.");
  }
  const kind = findKind(example, controllers);
  const { name, namespace, labels, annotations } = example.metadata;
  const metadata = { name, namespace: namespace === "default" ? undefined : namespace, labels, annotations };
  // A scenario is printed as text, so it can hold only what JSON can.
  const draft = JSON.parse(JSON.stringify({ metadata, ...contentOf(example) })) as ObjectDraft;
  const object = { ...draft, apiVersion: kind.apiVersion, kind: kind.kind } as KubeObject;
  const { invalid } = parseObject(kind, object);
  if (invalid) throw new Error(`The example ${kind.kind} ${keyOf(metadata)} is not valid. ${invalid}`);
  return { kind, draft, controller: findController(controllers, object) };
}

function findKind({ apiVersion, kind, metadata }: Example, controllers: readonly CompiledController[]): Kind {
  const [first, ...others] = controllers
    .map(({ resource }) => resource)
    .filter((one) => (kind ?? one.kind) === one.kind && (apiVersion ?? one.apiVersion) === one.apiVersion);
  if (first && others.every((other) => sameKind(other, first))) return first;
  if (apiVersion && kind) return { apiVersion, kind };
  throw new Error(
    `The example ${metadata.name} needs its apiVersion and kind, since they do not follow from the controllers.`,
  );
}
