import { join } from "node:path";
import { readFiles } from "../../operands/manifests/files.ts";
import { expandLists, type FileDocument, parseFile } from "../../operands/manifests/parse-file.ts";
import { CRD } from "../../resource/crd/crd.ts";
import { isRecord } from "../../resource/object.ts";

export interface FoundCrd {
  object: Record<string, unknown>;
  /** `file:line`. */
  origin: string;
}

const DOCUMENTS = /\.(ya?ml|json)$/i;

/**
 * The CRDs in a file, or in all files below a folder. A project keeps other things beside them, such as kustomize's
 * settings and its patches of those CRDs, and all that is passed over.
 */
export function readCrds(path: string): FoundCrd[] {
  const { root, contents } = readFiles(path);
  const isFolder = root === path;
  // A file of a folder that does not mention a CRD is not document, so a template of something else does no harm.
  const mayHoldCrd = (file: string, content: Uint8Array): boolean =>
    DOCUMENTS.test(file) && (content.includes(0) || Buffer.from(content).includes(CRD.kind));
  const found = [...contents]
    .filter(([file, content]) => !isFolder || mayHoldCrd(file, content))
    .flatMap(([file, content]) => parseFile(content, join(root, file)))
    .flatMap(expandLists)
    .flatMap(pickCrd);
  // Without any whole CRD, a part of one is more likely a mistake than a patch, and its faults are worth naming.
  const whole = found.filter(({ object: { spec } }) => isRecord(spec) && ("group" in spec || "names" in spec));
  return whole.length > 0 ? whole : found;
}

function pickCrd(document: FileDocument): FoundCrd[] {
  const { value } = document;
  return isRecord(value) && value.kind === CRD.kind ? [{ object: value, origin: document.locate([]) }] : [];
}
