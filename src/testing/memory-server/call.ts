import type { Environment } from "../../kube/time.ts";
import type { ServedKind } from "./kinds/served.ts";
import type { Storage } from "./storage.ts";

export const APPLY = "application/apply-patch+yaml";

/** What every request works on. */
export interface Backend extends Pick<Environment, "clock" | "newId"> {
  storage: Storage;
}

/** A request about the objects of one kind. */
export interface Call {
  kind: ServedKind;
  namespace: string | undefined;
  /** Empty for a collection. */
  name: string;
  subresource: "status" | undefined;
  query: URLSearchParams;
  body: string;
  contentType: string;
  metadataOnly: boolean;
}

export interface Answer {
  status: number;
  text: string;
}

export function isDryRun({ query }: Call): boolean {
  return query.has("dryRun");
}
