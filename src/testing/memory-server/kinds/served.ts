import type { Document } from "../json.ts";
import type { StatusCause } from "../status-error.ts";
import type { Shape } from "../schema/shape.ts";

/** The ways in which the server treats one kind differently from the others. */
export interface KindRules {
  /** Which names the kind accepts. The default is a DNS subdomain. */
  names?: "label" | "rfc1035" | "segment";
  /** Selects the parts whose change raises the generation. A kind without this has no generation. */
  generation?: (object: Document) => unknown;
  /** Rewrites an object as it is decoded. */
  normalize?: (object: Document) => Document;
  /** Sets the fields that only the server may set, just before an object is validated. */
  prepare?: (object: Document, old: Document | undefined) => Document;
  validate?: (object: Document, old: Document | undefined) => StatusCause[];
  /** An update must name the version that it replaces. */
  needsVersion?: true;
  /** An update of an object that does not exist creates it. */
  createsOnUpdate?: true;
  /** A deletion that names no propagation policy orphans the dependents. */
  orphans?: true;
  /** A deletion is answered with the object, not with a `Status`. */
  returnsDeleted?: true;
  /** What field selectors may name, besides the name and the namespace. */
  selectable?: string[];
}

/** One version of a kind that the server serves. */
export interface ServedKind extends KindRules {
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
