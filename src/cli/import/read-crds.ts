import { join } from "node:path";
import { readFiles } from "../../operands/manifests/files.ts";
import { type Parsed, parseYaml } from "../../operands/manifests/yaml.ts";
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
  // A file of a folder that does not mention a CRD is not parsed, so a template of something else does no harm.
  const mayHoldCrd = (file: string, content: Uint8Array): boolean =>
    DOCUMENTS.test(file) && (content.includes(0) || Buffer.from(content).includes(CRD.kind));
  const found = [...contents]
    .filter(([file, content]) => !isFolder || mayHoldCrd(file, content))
    .flatMap(([file, content]) => parseYaml(content, join(root, file)))
    .flatMap(crdsIn);
  // Without any whole CRD, a part of one is more likely a mistake than a patch, and its faults are worth naming.
  const whole = found.filter(({ object: { spec } }) => isRecord(spec) && ("group" in spec || "names" in spec));
  return whole.length > 0 ? whole : found;
}

function crdsIn(parsed: Parsed): FoundCrd[] {
  const { value } = parsed;
  if (!isRecord(value)) return [];
  if (value.kind === CRD.kind) return [{ object: value, origin: parsed.placeOf([]) }];
  const items: unknown[] = String(value.kind).endsWith("List") && Array.isArray(value.items) ? value.items : [];
  return items.flatMap((item, index) =>
    crdsIn({ value: item, placeOf: (path) => parsed.placeOf(["items", index, ...path]) }),
  );
}
