import { createHash } from "node:crypto";
import { join, posix } from "node:path";
import { TerminalError } from "../../resource/errors.ts";
import { isRecord, type Kind } from "../../resource/object.ts";
import { type Manifest, manifestsIn } from "./documents.ts";
import type { Files } from "./files.ts";
import { kindsDefinedBy, kindsOf } from "./kinds.ts";
import { type Build, kustomize, kustomizeSync } from "./kubectl.ts";
import { edited, type Kustomization, readKustomization } from "./kustomization.ts";
import { checkPaths, type Transforms, transformed } from "./transform.ts";

/** How many bytes of kustomize's output are remembered, so that a re-check starts no process. */
const MEMORY = 16 * 1024 * 1024;
/** Shorter values turn up in any message by chance. */
const SHORTEST_SECRET = 4;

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
    const changed = new Map([[path, JSON.stringify(content)]]);
    const secrets: string[] = [];
    const resources = new Set(manifests);
    for (const file of new Set([...resources, ...own.keys()])) {
      const made = transformed(this.#manifestsIn(file), [own.get(file), resources.has(file) ? transforms : undefined]);
      changed.set(file, made.map(({ object }) => `---\n${JSON.stringify(object)}\n`).join(""));
      secrets.push(...made.flatMap(secretsIn));
    }
    for (const [file, json] of changed) changed.set(file, asYaml(json, join(root, file)));
    const key = createHash("sha256")
      .update(JSON.stringify([...changed]))
      .digest("base64");
    const all = new Map<string, Uint8Array | string>([...contents, ...changed]);
    return { key, build: { kubectl: this.#kubectl, contents: all, entry: posix.dirname(path), root, secrets } };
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

/** JSON leaves these characters as they are, and YAML refuses them or takes them for line breaks. */
function asYaml(json: string, file: string): string {
  if (json.includes("\u0085")) {
    throw new TerminalError(`${file} would hold the character U+0085, which kustomize turns into a space. Remove it.`);
  }
  return json.replace(
    /[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** kustomize quotes whole objects in some of its errors. */
function secretsIn({ object: { kind, data, stringData } }: Manifest): string[] {
  const values = kind === "Secret" ? [data, stringData].filter(isRecord).flatMap((part) => Object.values(part)) : [];
  return values
    .map(String)
    .flatMap((value) => [JSON.stringify(value).slice(1, -1), ...value.split("\n")])
    .filter((value) => value.length >= SHORTEST_SECRET);
}
