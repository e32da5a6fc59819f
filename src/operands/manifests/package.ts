import { createHash } from "node:crypto";
import { join, posix } from "node:path";
import { TerminalError } from "../../resource/errors.ts";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import { isRecord, type Kind } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import { type Manifest, manifestsIn } from "./documents.ts";
import type { Files } from "./files.ts";
import { kindsDefinedBy, kindsOf } from "./kinds.ts";
import { type Build, kustomize, kustomizeSync } from "./kubectl.ts";
import { edited, type Kustomization, readKustomization } from "./kustomization.ts";
import { checkPaths, type Transforms, transformed } from "./transform.ts";

/** How many bytes of kustomize's output are remembered, so that a re-check starts no process. */
const MEMORY = 16 * 1024 * 1024;

/** A folder with a kustomization. It is built once at start-up, which finds its faults and its kinds. */
export class Package {
  readonly kinds: readonly Kind[];
  readonly defined: readonly Kind[];
  readonly #files: Files;
  readonly #kubectl: string;
  readonly #kustomization: Kustomization;
  readonly #parsed: Map<string, Manifest[]> = new Map();
  /** By a hash of what was changed in the files, with the most recently used last. */
  readonly #built: Map<string, { manifests: Manifest[]; size: number }> = new Map();
  #size: number = 0;

  constructor(files: Files, kustomization: string, kubectl: string) {
    this.#files = files;
    this.#kubectl = kubectl;
    this.#kustomization = readKustomization(files, kustomization);
    const { key, build } = this.#prepare({});
    const manifests = this.#remember(key, kustomizeSync(build));
    this.kinds = kindsOf(manifests);
    this.defined = manifests.flatMap(({ object }) => kindsDefinedBy(object));
  }

  /** The result is shared, and must not be changed. */
  async build(transforms: Transforms, signal: AbortSignal): Promise<readonly Manifest[]> {
    const { key, build } = this.#prepare(transforms);
    const known = this.#built.get(key);
    if (!known) return this.#remember(key, await kustomize(build, signal));
    this.#built.delete(key);
    this.#built.set(key, known);
    return known.manifests;
  }

  #prepare(transforms: Transforms): { key: string; build: Build } {
    const { root, contents } = this.#files;
    checkPaths(transforms, contents);
    const { path, content, manifests } = edited(this.#files, this.#kustomization, transforms.kustomize ?? {});
    const own = new Map(Object.entries(transforms.files ?? {}));
    // As JSON, in which text cannot be taken for anything else.
    const changed = new Map([[path, stringifyJson(content)]]);
    const redactor = new Redactor();
    const resources = new Set(manifests);
    for (const file of new Set([...resources, ...own.keys()])) {
      const made = transformed(this.#manifestsIn(file), [own.get(file), resources.has(file) ? transforms : undefined]);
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

  #manifestsIn(file: string): Manifest[] {
    const { root, contents } = this.#files;
    const manifests = this.#parsed.get(file) ?? manifestsIn(contents.get(file) as Uint8Array, join(root, file));
    this.#parsed.set(file, manifests);
    return manifests;
  }

  #remember(key: string, output: Uint8Array): Manifest[] {
    const { root } = this.#files;
    const manifests = manifestsIn(output, `kustomize's output for ${root}`).map(({ object }) => ({
      object,
      origin: root,
    }));
    if (!this.#built.has(key)) this.#size += output.length;
    this.#built.set(key, { manifests, size: output.length });
    for (const [oldest, { size }] of this.#built) {
      if (this.#size <= MEMORY || oldest === key) break;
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
function addSecretValues(redactor: Redactor, { object }: Manifest): void {
  if (object.kind !== "Secret") return;
  redactor.addSecret(object);
  // A value that lacks its quotes, such as a PIN, is parsed as a number, which `addSecret` skips.
  const values = [object.data, object.stringData].filter(isRecord).flatMap((part) => Object.values(part));
  for (const value of values) if (typeof value !== "string") redactor.add(String(value));
}
