import { isRecord, type KubeObject } from "../../resource/object.ts";
import { findItemKey } from "./applied.ts";
import type { ApplyBody } from "./apply-body.ts";
import { isOurApply, type ManagedFields } from "./managed-fields.ts";

// A field that the server defaulted has no manager, so no apply removes it. It can then contradict a later apply: a
// StatefulSet keeps its `rollingUpdate`, which `type: OnDelete` forbids. The remedy is to become the field's manager,
// after which an apply that omits the field removes it.

/**
 * Returns the managed fields of `live`, in which `manager` also owns each `refused` field that `live` has and `body`
 * lacks. Returns undefined if there is no such field. The paths are as the server writes them, such as
 * `spec.ports[0].nodePort`.
 */
export function claimDefaultedFields(
  live: KubeObject,
  body: ApplyBody,
  refused: readonly string[],
  manager: string,
): ManagedFields | undefined {
  const entries = structuredClone(live.metadata.managedFields ?? []);
  let ours = entries.find((entry) => entry.manager === manager && isOurApply(entry));
  if (!ours) {
    const first = { manager, operation: "Apply", apiVersion: body.apiVersion, fieldsType: "FieldsV1", fieldsV1: {} };
    entries.push((ours = first));
  }
  const { fieldsV1 } = ours;
  const claimed = refused.filter((path) => claim(fieldsV1, path.split(/[.[\]]+/).filter(Boolean), live, body));
  return claimed.length > 0 ? entries : undefined;
}

function claim(fields: unknown, [step, ...rest]: string[], live: unknown, wanted: unknown): boolean {
  if (step === undefined || !isRecord(fields) || typeof live !== "object" || live === null) return false;
  const [stored, given] = [live, wanted].map((parent) => (parent as Record<string, unknown> | undefined)?.[step]);
  const key = Array.isArray(live) ? findItemKey(fields, stored) : `f:${step}`;
  if (stored === undefined || key === undefined) return false;
  const inner = fields[key] ?? {};
  const isClaimed = rest.length > 0 ? claim(inner, rest, stored, given) : given === undefined && !(key in fields);
  if (isClaimed) fields[key] = inner;
  return isClaimed;
}
