import { join } from "node:path";
import { TerminalError } from "../../resource/errors.ts";
import type { Kind } from "../../resource/object.ts";
import { type LoadedManifest, parseManifests } from "./documents.ts";
import { type Files, resolveLocation, readFiles } from "./files.ts";
import { listKindsDefinedBy, listKinds } from "./kinds.ts";
import { findKustomization } from "./kustomization.ts";
import { Package } from "./package.ts";
import { checkPaths, type Transforms, applyTransforms } from "./transform.ts";

/** Files that were read and checked at start-up, for an operand's `manifests`. */
export interface Manifests {
  readonly kinds: readonly Kind[];
  /** @internal The kinds that its CRDs define. */
  readonly defined: readonly Kind[];
  /** @internal */
  build(transforms: Transforms, signal: AbortSignal): Promise<readonly LoadedManifest[]>;
}

export interface ReadOptions {
  /**
   * The subfolder whose kustomization is built. Use it when that kustomization refers to folders beside it, such as
   * `../base`.
   */
  overlay?: string;
  /** The program whose kustomize is used. By default `kubectl`, from PATH. */
  kubectl?: string;
}

const MANIFEST = /(^|\/)[^./][^/]*\.(ya?ml|json)$/i;

/**
 * Reads a YAML or JSON file, or all those below a folder. A folder with a kustomization is built with kustomize.
 * Throws on a bad manifest, naming its file and line.
 */
export function readManifests(location: string | URL, { overlay, kubectl = "kubectl" }: ReadOptions = {}): Manifests {
  const path = resolveLocation(location);
  const files = readFiles(path);
  const kustomization = findKustomization(files, overlay ?? ".");
  if (kustomization && files.root !== path) throw new Error(`${path} is a kustomization. Name its folder instead.`);
  if (kustomization) return new Package(files, kustomization, kubectl);
  if (overlay !== undefined) throw new Error(`${join(path, overlay)} has no kustomization.yaml.`);
  return readPlainManifests(files, path);
}

function readPlainManifests({ root, contents, links }: Files, path: string): Manifests {
  // Skipping a link would have its objects pruned, and ignoring an inner kustomization would apply its patches as whole
  // objects.
  const link = links.find((file) => MANIFEST.test(file));
  if (link) throw new Error(`${join(root, link)} is a symbolic link, and those are not followed. Copy the file.`);
  const inner = [...contents.keys()].find((file) => /\/(kustomization\.ya?ml|Kustomization)$/.test(file));
  if (inner) throw new Error(`${path} holds ${inner}. Choose the folder to build with the option overlay.`);

  const chosen = [...contents].filter(([file]) => root !== path || MANIFEST.test(file));
  const byFile = new Map(chosen.map(([file, content]) => [file, parseManifests(content, join(root, file))]));
  const all = [...byFile.values()].flat();
  const kinds = listKinds(all);
  if (kinds.length === 0) throw new Error(`${path} has no objects. Only .yaml, .yml and .json files are read.`);
  return {
    kinds,
    defined: all.flatMap(({ object }) => listKindsDefinedBy(object)),
    async build(transforms) {
      if (transforms.kustomize) throw new TerminalError(`${path} has no kustomization.yaml for the kustomize edits.`);
      checkPaths(transforms, byFile);
      return [...byFile].flatMap(([file, manifests]) =>
        applyTransforms(manifests, [transforms.files?.[file], transforms]),
      );
    },
  };
}
