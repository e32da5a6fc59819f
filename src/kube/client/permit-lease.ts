import { z } from "zod";
import { Lease } from "../../resource/built-in.ts";
import { hashJson } from "../../resource/formats/json-hash.ts";
import type { KubeObject, LabelSelector } from "../../resource/object.ts";
import type { PermitRequest } from "../../resource/permit.ts";

// Each pool of permits is one Lease, with its holders in an annotation. It is only ever changed by compare-and-swap.

/** Its value is the permit's name. */
export const PERMIT_LABEL = "kubactor.dev/permit";
const KEY_ANNOTATION = "kubactor.dev/permit-key";
const LIMIT_ANNOTATION = "kubactor.dev/permit-limit";
const HOLDERS_ANNOTATION = "kubactor.dev/permit-holders";

export const PERMIT_LEASES: { kind: typeof Lease; selector: LabelSelector } = {
  kind: Lease,
  selector: { matchExpressions: [{ key: PERMIT_LABEL, operator: "Exists" }] },
};

/** One run of one object, which has been granted a permit. */
export interface PermitHolder {
  controller: string;
  kind: string;
  namespace?: string | undefined;
  name: string;
  uid: string;
  runId: string;
  rank?: number | undefined;
  /** Is new each time that a process takes the permit up, so that doing so always changes the Lease. */
  writeId: string;
}

export type PoolName = Pick<PermitRequest, "name" | "key">;

const holdersSchema = z.array(
  z.object({
    controller: z.string(),
    kind: z.string(),
    namespace: z.string().optional(),
    name: z.string(),
    uid: z.string(),
    runId: z.string(),
    rank: z.number().optional(),
    writeId: z.string(),
  }),
);

export function formatLeaseName({ name, key }: PoolName): string {
  // A dot cannot be part of a permit's name, so no key gives the name of another pool.
  return `kubactor-permit-${name}${key === undefined ? "" : `.${Buffer.from(hashJson(key, 11)).toString("hex")}`}`;
}

export function readPoolName({ metadata }: KubeObject): PoolName {
  return { name: metadata.labels?.[PERMIT_LABEL] ?? "", key: metadata.annotations?.[KEY_ANNOTATION] };
}

/** Throws if the list has been damaged. Taking it for empty would let more in than the limit allows. */
export function readHolders(lease: KubeObject | undefined): PermitHolder[] {
  try {
    return holdersSchema.parse(JSON.parse(lease?.metadata.annotations?.[HOLDERS_ANNOTATION] ?? "[]"));
  } catch {
    throw new Error(`the Lease ${lease?.metadata.name} has a damaged list of holders. Delete it, and it is made anew`);
  }
}

/** The limit of the process that last wrote the Lease. */
export function readLimit({ metadata }: KubeObject): number | undefined {
  const text = metadata.annotations?.[LIMIT_ANNOTATION] ?? "";
  return /^\d+$/.test(text) ? Number(text) : undefined;
}

/** The Lease with these holders. It keeps the resourceVersion of `stored`, so writing it is a compare-and-swap. */
export function buildPermitLease(
  pool: PoolName & { namespace: string; limit: number },
  holders: readonly PermitHolder[],
  stored: KubeObject | undefined,
): { metadata: KubeObject["metadata"] } {
  const metadata = {
    ...stored?.metadata,
    name: formatLeaseName(pool),
    namespace: pool.namespace,
    labels: { ...stored?.metadata.labels, [PERMIT_LABEL]: pool.name },
    annotations: {
      ...stored?.metadata.annotations,
      ...(pool.key !== undefined && { [KEY_ANNOTATION]: pool.key }),
      [LIMIT_ANNOTATION]: String(pool.limit),
      [HOLDERS_ANNOTATION]: JSON.stringify(holders),
    },
  };
  return { metadata: metadata as KubeObject["metadata"] };
}
