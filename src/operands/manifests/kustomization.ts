import { join, posix } from "node:path";
import { z } from "zod";
import { TerminalError } from "../../resource/errors.ts";
import { fitted, text } from "./documents.ts";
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

export interface Kustomization {
  path: string;
  content: z.infer<typeof schema>;
  /** The files that it lists as resources, also through other kustomizations. No other file is a manifest. */
  manifests: string[];
}

/** The path of a folder's kustomization, if it has one. */
export function kustomizationIn({ contents }: Files, folder: string): string | undefined {
  return NAMES.map((name) => posix.join(folder, name)).find((path) => contents.has(path));
}

export function readKustomization(files: Files, path: string, way: readonly string[] = []): Kustomization {
  const file = join(files.root, path);
  const [document, second] = parseFile(files.contents.get(path) as Uint8Array, file);
  if (!document || second) throw new TerminalError(`${second?.locate([]) ?? file}: a kustomization is one document.`);
  const content = fitted(schema, document);
  const manifests = LISTS.flatMap((list) =>
    (content[list] ?? []).flatMap((entry, index) =>
      manifestsAt(files, entry, [...way, path], document.locate([list, index])),
    ),
  );
  return { path, content, manifests };
}

/** A copy with the edits made. */
export function edited(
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
      ...resources.flatMap((entry) => manifestsAt(files, entry, [path], "kustomize.resources")),
    ],
  };
}

/** Only what is in the package may be named. kustomize itself would fetch a URL, or read any folder. */
function manifestsAt(files: Files, entry: string, way: readonly string[], place: string): string[] {
  const path = posix.join(posix.dirname(way.at(-1) as string), entry);
  const isLocal = !posix.isAbsolute(entry) && !/[:@]/.test(entry);
  if (isLocal && files.contents.has(path)) return [path];
  const inner = isLocal ? kustomizationIn(files, path) : undefined;
  if (inner && way.includes(inner)) throw new TerminalError(`${place}: "${entry}" leads back to this kustomization.`);
  if (inner) return readKustomization(files, inner, way).manifests;
  let why = "is neither a file of the package nor a folder of it with a kustomization";
  if (files.links.includes(path)) why = "is a symbolic link, and those are not followed";
  if (path.startsWith("..")) why = "is outside the package. Read a folder that holds both, with the option overlay";
  throw new TerminalError(`${place}: "${entry}" ${why}.`);
}
