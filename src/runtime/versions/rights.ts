import { CRD, formatCrdName } from "../../resource/crd/crd.ts";
import type { Kind } from "../../resource/object.ts";
import type { Right } from "../../resource/right.ts";

/** What the migration of these kinds needs beside the webhook server's right to read their CRDs. */
export function migrationRights(kinds: readonly Kind[], namespaces: readonly string[] | undefined): Right[] {
  return kinds.flatMap((resource): Right[] => [
    // Managed fields cannot be written through a subresource.
    { resource, verbs: ["patch"] },
    { resource, subresource: "status", verbs: ["patch"] },
    { resource: CRD, subresource: "status", verbs: namespaces ? [] : ["patch"], names: [formatCrdName(resource)] },
  ]);
}
