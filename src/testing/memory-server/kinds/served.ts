import type { Document } from "../json.ts";
import type { Cause } from "../refusal.ts";
import type { Shape } from "../schema/shape.ts";

/** What sets one kind apart from the others. */
export interface Rules {
  /** Which names it takes. A DNS subdomain if absent. */
  names?: "label" | "rfc1035" | "segment";
  /** What counts towards the generation. A kind without this has none. */
  generation?: (object: Document) => unknown;
  /** Rewrites an object as it is decoded. */
  normalize?: (object: Document) => Document;
  /** Sets what only the server may, just before an object is validated. */
  prepare?: (object: Document, old: Document | undefined) => Document;
  validate?: (object: Document, old: Document | undefined) => Cause[];
  /** An update must name the version that it replaces. */
  needsVersion?: true;
  /** An update of an object that does not exist creates it. */
  createsOnUpdate?: true;
  /** A deletion that names no policy leaves the dependents. */
  orphans?: true;
  /** A deletion is answered with the object, not with a `Status`. */
  returnsDeleted?: true;
  /** What field selectors may name, besides the name and the namespace. */
  selectable?: string[];
}

/** One version of a kind that the server serves. */
export interface ServedKind extends Rules {
  apiVersion: string;
  group: string;
  kind: string;
  plural: string;
  singular: string;
  listKind: string;
  shortNames: string[] | undefined;
  /** `plural.group`, which all its versions share. It is also the name of its CRD. */
  resource: string;
  namespaced: boolean;
  hasStatus: boolean;
  custom: boolean;
  shape: Shape;
}
