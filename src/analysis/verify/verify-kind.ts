import { toCrd } from "../../resource/crd/crd.ts";
import { messageOf } from "../../resource/errors.ts";
import type { AnyResource } from "../../resource/resource.ts";
import type { KindViolation } from "./finding.ts";

/** Finds the mistakes in a kind's versions and field paths. It runs the author's `up` and `down`. */
export async function verifyKind(kind: AnyResource): Promise<KindViolation[]> {
  const { definition } = kind;
  if (!definition || !(definition.previous ?? definition.scale ?? definition.selectableFields)) return [];
  try {
    toCrd(kind, undefined, {});
  } catch (error) {
    return [{ rule: "bad-crd", problem: messageOf(error), fix: "Correct the resource. Until then it has no CRD." }];
  }
  return definition.previous ? (await import("./rules/conversion.ts")).findConversionProblems(definition) : [];
}
