import { join } from "node:path";
import { TerminalError } from "../../resource/errors.ts";
import type { Kind } from "../../resource/object.ts";
import { type Manifest, manifestsIn } from "./documents.ts";
import { type Files, pathOf, readFiles } from "./files.ts";
import { kindsDefinedBy, kindsOf } from "./kinds.ts";
import { kustomizationIn } from "./kustomization.ts";
import { Package } from "./package.ts";
import { checkPaths, type Transforms, transformed } from "./transform.ts";

/** Files that were read and checked at start-up, for an operand's `manifests`. */
export interface Manifests {
  readonly kinds: readonly Kind[];
  /** @internal The kinds that its CRDs define. */
  readonly defined: readonly Kind[];
  /** @internal */
  build(transforms: Transforms, signal: AbortSignal): Promise<readonly Manifest[]>;
}

export interface ReadOptions {
  /** The inner folder whose kustomization is built, where that refers to others beside it. */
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
  const path = pathOf(location);
  const files = readFiles(path);
  const kustomization = kustomizationIn(files, overlay ?? ".");
  if (kustomization && files.root !== path) throw new Error(`${path} is a kustomization. Name its folder instead.`);
  if (kustomization) return new Package(files, kustomization, kubectl);
  if (overlay !== undefined) throw new Error(`${join(path, overlay)} has no kustomization.yaml.`);
  return plain(files, path);
}

function plain({ root, contents, links }: Files, path: string): Manifests {
  // Passing over either of these would have objects pruned, or patches applied as if they were whole.
  const link = links.find((file) => MANIFEST.test(file));
  if (link) throw new Error(`${join(root, link)} is a symbolic link, and those are not followed. Copy the file.`);
  const inner = [...contents.keys()].find((file) => /\/(kustomization\.ya?ml|Kustomization)$/.test(file));
  if (inner) throw new Error(`${path} holds ${inner}. Choose the folder to build with the option overlay.`);

  const chosen = [...contents].filter(([file]) => root !== path || MANIFEST.test(file));
  const byFile = new Map(chosen.map(([file, content]) => [file, manifestsIn(content, join(root, file))]));
  const all = [...byFile.values()].flat();
  const kinds = kindsOf(all);
  if (kinds.length === 0) throw new Error(`${path} has no objects. Only .yaml, .yml and .json files are read.`);
  return {
    kinds,
    defined: all.flatMap(({ object }) => kindsDefinedBy(object)),
    async build(transforms) {
      if (transforms.kustomize) throw new TerminalError(`${path} has no kustomization.yaml for the kustomize edits.`);
      checkPaths(transforms, byFile);
      return [...byFile].flatMap(([file, manifests]) => transformed(manifests, [transforms.files?.[file], transforms]));
    },
  };
}
