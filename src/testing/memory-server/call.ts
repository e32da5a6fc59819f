import type { Environment } from "../../kube/time.ts";
import type { Approval, MemoryWebhook } from "./admission.ts";
import type { DeletionPolicy } from "./cel/deletion-policies.ts";
import type { UncheckedListener } from "./cel/rules.ts";
import type { Document } from "./json.ts";
import type { ServedKind } from "./kinds/served.ts";
import type { Storage } from "./storage.ts";

export const APPLY = "application/apply-patch+yaml";

/** The storage, clock and id generator that every request uses. */
export interface ServerBackend extends Pick<Environment, "clock" | "newId"> {
  storage: Storage;
  /** Fills in what a real server would allocate for a new object. */
  allocate?: (object: Document) => Document;
  webhooks?: readonly MemoryWebhook[];
  deletionPolicies?: readonly DeletionPolicy[];
  onUnchecked: UncheckedListener;
  /** Set while a request is repeated after the webhooks have allowed it. */
  approval?: Approval;
}

/** A request about the objects of one kind. */
export interface ApiCall {
  kind: ServedKind;
  namespace: string | undefined;
  /** The object's name. It is empty in a request about a collection. */
  name: string;
  subresource: "status" | undefined;
  query: URLSearchParams;
  body: string;
  contentType: string;
  metadataOnly: boolean;
}

export interface ApiResponse {
  status: number;
  text: string;
}

export function isDryRun({ query }: ApiCall): boolean {
  return query.has("dryRun");
}
