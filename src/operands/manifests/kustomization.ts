import { join, posix } from "node:path";
import { z } from "zod";
import { TerminalError } from "../../resource/errors.ts";
import { checkDocument, text } from "./documents.ts";
import type { Files } from "./files.ts";
import type { KustomizeEdits } from "./transform.ts";
import { parseFile } from "./parse-file.ts";

const NAMES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const LISTS = ["resources", "bases", "components"] as const;

const paths = z.array(text, "must be a list").nullish();
const texts = z.record(z.string(), text, "must be a mapping").nullish();
const schema = z.looseObject(
  {
    resources: paths,
    bases: paths,
    components: paths,
    commonLabels: texts,
    commonAnnotations: texts,
    images: z.array(z.looseObject({ name: text, newTag: text.optional() }), "must be a list").nullish(),
  },
  "must be a mapping",
);

/** A parsed `kustomization.yaml`. */
export interface Kustomization {
  path: string;
  content: z.infer<typeof schema>;
  /**
   * The files that it lists as resources, directly or through other kustomizations. No other file counts as a manifest.
   */
  manifests: string[];
}

/** The path of a folder's kustomization, if it has one. */
export function findKustomization({ contents }: Files, folder: string): string | undefined {
  return NAMES.map((name) => posix.join(folder, name)).find((path) => contents.has(path));
}

/**
 * Parses a kustomization and those that it includes. `ancestors` are the ones that led to it, by which a cycle is
 * found.
 */
export function readKustomization(files: Files, path: string, ancestors: readonly string[] = []): Kustomization {
  const file = join(files.root, path);
  const [document, second] = parseFile(files.contents.get(path) as Uint8Array, file);
  if (!document || second) throw new TerminalError(`${second?.locate([]) ?? file}: a kustomization is one document.`);
  const content = checkDocument(schema, document);
  const manifests = LISTS.flatMap((list) =>
    (content[list] ?? []).flatMap((entry, index) =>
      resolveEntry(files, entry, [...ancestors, path], document.locate([list, index])),
    ),
  );
  return { path, content, manifests };
}

/** Returns a copy of the kustomization with the edits made. */
export function editKustomization(
  files: Files,
  { path, content, manifests }: Kustomization,
  edits: KustomizeEdits,
): Kustomization {
  const { commonLabels, commonAnnotations, namespace, namePrefix, nameSuffix, resources = [], images = [] } = edits;
  const byName = new Map([...(content.images ?? []), ...images].map((image) => [image.name, image]));
  return {
    path,
    content: {
      ...content,
      namespace: namespace ?? content.namespace,
      namePrefix: namePrefix ?? content.namePrefix,
      nameSuffix: nameSuffix ?? content.nameSuffix,
      commonLabels: commonLabels ? { ...content.commonLabels, ...commonLabels } : content.commonLabels,
      commonAnnotations: { ...content.commonAnnotations, ...commonAnnotations },
      resources: [...new Set([...(content.resources ?? []), ...resources])],
      images: [...byName.values()],
    },
    manifests: [
      ...manifests,
      ...resources.flatMap((entry) => resolveEntry(files, entry, [path], "kustomize.resources")),
    ],
  };
}

/**
 * Resolves one entry of a kustomization to manifest files. It refuses anything outside the package, since kustomize
 * itself would fetch a URL or read any folder.
 */
function resolveEntry(files: Files, entry: string, ancestors: readonly string[], place: string): string[] {
  const path = posix.join(posix.dirname(ancestors.at(-1) as string), entry);
  const isLocal = !posix.isAbsolute(entry) && !/[:@]/.test(entry);
  if (isLocal && files.contents.has(path)) return [path];
  const inner = isLocal ? findKustomization(files, path) : undefined;
  if (inner && ancestors.includes(inner)) {
    throw new TerminalError(`${place}: "${entry}" leads back to this kustomization.`);
  }
  if (inner) return readKustomization(files, inner, ancestors).manifests;
  let why = "is neither a file of the package nor a folder of it with a kustomization";
  if (files.links.includes(path)) why = "is a symbolic link, and those are not followed";
  if (path.startsWith("..")) why = "is outside the package. Read a folder that holds both, with the option overlay";
  throw new TerminalError(`${place}: "${entry}" ${why}.`);
}
