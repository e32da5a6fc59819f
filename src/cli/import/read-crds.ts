import { join } from "node:path";
import { readFiles } from "../../operands/manifests/files.ts";
import { expandLists, type FileDocument, parseFile } from "../../operands/manifests/parse-file.ts";
import { CRD } from "../../resource/crd/crd.ts";
import { isRecord } from "../../resource/object.ts";

export interface FoundCrd {
  object: Record<string, unknown>;
  /** The place of the CRD, as `file:line`. */
  origin: string;
}

const DOCUMENTS = /\.(ya?ml|json)$/i;

/**
 * Reads the CRDs in a file, or in all files below a folder. It skips what else a project keeps there, such as
 * kustomize's settings and its patches of those CRDs.
 */
export function readCrds(path: string): FoundCrd[] {
  const { root, contents } = readFiles(path);
  const isFolder = root === path;
  // In a folder, only files that mention a CRD are parsed, so a template of something else does no harm. A file with
  // NUL bytes may be UTF-16, and is parsed so that its encoding is reported.
  const mayHoldCrd = (file: string, content: Uint8Array): boolean =>
    DOCUMENTS.test(file) && (content.includes(0) || Buffer.from(content).includes(CRD.kind));
  const found = [...contents]
    .filter(([file, content]) => !isFolder || mayHoldCrd(file, content))
    .flatMap(([file, content]) => parseFile(content, join(root, file)))
    .flatMap(expandLists)
    .flatMap(pickCrd);
  // If there is no complete CRD, a partial one is more likely a mistake than a patch. It is returned so that its faults
  // get reported.
  const whole = found.filter(({ object: { spec } }) => isRecord(spec) && ("group" in spec || "names" in spec));
  return whole.length > 0 ? whole : found;
}

function pickCrd(document: FileDocument): FoundCrd[] {
  const { value } = document;
  return isRecord(value) && value.kind === CRD.kind ? [{ object: value, origin: document.locate([]) }] : [];
}
