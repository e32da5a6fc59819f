import { createHash } from "node:crypto";
import { join, posix } from "node:path";
import { TerminalError } from "../../resource/errors.ts";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import { isRecord, type Kind } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import { type LoadedManifest, parseManifests } from "./documents.ts";
import type { Files } from "./files.ts";
import { listKindsDefinedBy, listKinds } from "./kinds.ts";
import { type KustomizeBuild, kustomize, kustomizeSync } from "./kubectl.ts";
import { editKustomization, type Kustomization, readKustomization } from "./kustomization.ts";
import { checkPaths, type Transforms, applyTransforms } from "./transform.ts";

/** How many bytes of kustomize's output are cached, so that a re-check starts no process. */
const MAX_CACHED_BYTES = 16 * 1024 * 1024;

/**
 * The manifests of a folder that has a kustomization. It is built once at start-up, to find its errors and its kinds.
 */
export class Package {
  readonly kinds: readonly Kind[];
  readonly defined: readonly Kind[];
  readonly #files: Files;
  readonly #kubectl: string;
  readonly #kustomization: Kustomization;
  readonly #parsed: Map<string, LoadedManifest[]> = new Map();
  /** An LRU cache of kustomize's output, by a hash of the transformed files. The most recently used entry is last. */
  readonly #built: Map<string, { manifests: LoadedManifest[]; size: number }> = new Map();
  #size: number = 0;

  constructor(files: Files, kustomization: string, kubectl: string) {
    this.#files = files;
    this.#kubectl = kubectl;
    this.#kustomization = readKustomization(files, kustomization);
    const { key, build } = this.#prepare({});
    const manifests = this.#cacheOutput(key, kustomizeSync(build));
    this.kinds = listKinds(manifests);
    this.defined = manifests.flatMap(({ object }) => listKindsDefinedBy(object));
  }

  /** Builds the manifests with these transforms. The result is cached, so the caller must not change it. */
  async build(transforms: Transforms, signal: AbortSignal): Promise<readonly LoadedManifest[]> {
    const { key, build } = this.#prepare(transforms);
    const known = this.#built.get(key);
    if (!known) return this.#cacheOutput(key, await kustomize(build, signal));
    this.#built.delete(key);
    this.#built.set(key, known);
    return known.manifests;
  }

  #prepare(transforms: Transforms): { key: string; build: KustomizeBuild } {
    const { root, contents } = this.#files;
    checkPaths(transforms, contents);
    const { path, content, manifests } = editKustomization(
      this.#files,
      this.#kustomization,
      transforms.kustomize ?? {},
    );
    const own = new Map(Object.entries(transforms.files ?? {}));
    // The files are written as JSON, in which a string cannot be mistaken for a number or a boolean.
    const changed = new Map([[path, stringifyJson(content)]]);
    const redactor = new Redactor();
    const resources = new Set(manifests);
    for (const file of new Set([...resources, ...own.keys()])) {
      const made = applyTransforms(this.#parseManifests(file), [
        own.get(file),
        resources.has(file) ? transforms : undefined,
      ]);
      changed.set(file, made.map(({ object }) => `---\n${stringifyJson(object)}\n`).join(""));
      for (const manifest of made) addSecretValues(redactor, manifest);
    }
    for (const [file, json] of changed) refuseNextLine(json, join(root, file));
    const key = createHash("sha256")
      .update(JSON.stringify([...changed]))
      .digest("base64");
    const all = new Map<string, Uint8Array | string>([...contents, ...changed]);
    return { key, build: { kubectl: this.#kubectl, contents: all, entry: posix.dirname(path), root, redactor } };
  }

  #parseManifests(file: string): LoadedManifest[] {
    const { root, contents } = this.#files;
    const manifests = this.#parsed.get(file) ?? parseManifests(contents.get(file) as Uint8Array, join(root, file));
    this.#parsed.set(file, manifests);
    return manifests;
  }

  #cacheOutput(key: string, output: Uint8Array): LoadedManifest[] {
    const { root } = this.#files;
    const manifests = parseManifests(output, `kustomize's output for ${root}`).map(({ object }) => ({
      object,
      origin: root,
    }));
    if (!this.#built.has(key)) this.#size += output.length;
    this.#built.set(key, { manifests, size: output.length });
    for (const [oldest, { size }] of this.#built) {
      if (this.#size <= MAX_CACHED_BYTES || oldest === key) break;
      this.#built.delete(oldest);
      this.#size -= size;
    }
    return manifests;
  }
}

/** kustomize takes U+0085 (next line) for a line break even where it is escaped, and so would change the value. */
function refuseNextLine(json: string, file: string): void {
  if (/(?<!\\)(?:\\\\)*\\u0085/.test(json)) {
    throw new TerminalError(`${file} would hold the character U+0085, which kustomize turns into a space. Remove it.`);
  }
}

/** kustomize quotes whole objects in some of its errors, so the values of Secrets must be redacted from those. */
function addSecretValues(redactor: Redactor, { object }: LoadedManifest): void {
  if (object.kind !== "Secret") return;
  redactor.addSecret(object);
  // A value that lacks its quotes, such as a PIN, is parsed as a number, which `addSecret` skips.
  const values = [object.data, object.stringData].filter(isRecord).flatMap((field) => Object.values(field));
  for (const value of values) if (typeof value !== "string") redactor.add(String(value));
}
