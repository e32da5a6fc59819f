import type { OpenApiSchema } from "../../../resource/crd/openapi/schema.ts";
import { own } from "../json.ts";

/** The schema of a CRD, or as much of a built-in kind's schema as decides how its objects are merged. */
export interface Shape extends OpenApiSchema {
  properties?: Record<string, Shape>;
  additionalProperties?: Shape;
  items?: Shape;
  not?: Shape;
  /**
   * This part and all below it are Go types: a value of another type is refused, and empty lists and maps are left out.
   */
  native?: true;
  /** The object has more fields than are listed. Those are accepted unchecked. */
  partial?: true;
  /** For the items of a keyed list: the default of each key that an item leaves out. */
  keyDefaults?: Record<string, unknown>;
}

/** The shape of everything under `x-kubernetes-preserve-unknown-fields`. */
export const ANY: Shape = { "x-kubernetes-preserve-unknown-fields": true };
/** A part of a built-in kind that is not described. */
export const UNDESCRIBED: Shape = { partial: true };

export const TEXT: Shape = { type: "string" };
export const FLAG: Shape = { type: "boolean" };
export const INTEGER: Shape = { type: "integer" };
export const TEXT_MAP: Shape = { type: "object", additionalProperties: TEXT };
export const ATOMIC: Shape = { type: "object", partial: true, "x-kubernetes-map-type": "atomic" };
export const TEXT_SET: Shape = { type: "array", "x-kubernetes-list-type": "set", items: TEXT };

export function struct(properties: Record<string, Shape> = {}): Shape {
  return { type: "object", partial: true, properties };
}

export function keyed(keys: string[], items: Shape = struct()): Shape {
  return { type: "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys, items };
}

export const METADATA: Shape = {
  type: "object",
  native: true,
  properties: {
    name: TEXT,
    generateName: TEXT,
    namespace: TEXT,
    selfLink: TEXT,
    uid: TEXT,
    resourceVersion: TEXT,
    generation: INTEGER,
    creationTimestamp: TEXT,
    deletionTimestamp: TEXT,
    deletionGracePeriodSeconds: INTEGER,
    labels: TEXT_MAP,
    annotations: TEXT_MAP,
    finalizers: TEXT_SET,
    ownerReferences: keyed(["uid"], {
      type: "object",
      "x-kubernetes-map-type": "atomic",
      properties: { apiVersion: TEXT, kind: TEXT, name: TEXT, uid: TEXT, controller: FLAG, blockOwnerDeletion: FLAG },
    }),
    managedFields: { type: "array", items: ANY },
  },
};

/** Adds the fields that every object has. */
export function asRoot(shape: Shape): Shape {
  return { ...shape, properties: { ...shape.properties, apiVersion: TEXT, kind: TEXT, metadata: METADATA } };
}

/** Returns the shape of a member, or undefined if the shape does not allow that member. */
export function findMemberShape(shape: Shape, key: string): Shape | undefined {
  const { properties } = shape;
  const declared = properties && Object.hasOwn(properties, key) ? properties[key] : shape.additionalProperties;
  // A CRD may say `additionalProperties: true`.
  if (declared) return typeof declared === "object" ? declared : ANY;
  if (shape.partial) return UNDESCRIBED;
  return shape["x-kubernetes-preserve-unknown-fields"] ? ANY : undefined;
}

export function itemOf(shape: Shape): Shape {
  return shape.items ?? (shape.partial ? UNDESCRIBED : ANY);
}

/** Whether the key names a field of a struct, rather than an entry of a map. */
export function isField(shape: Shape, key: string): boolean {
  return shape.partial === true || own(shape.properties, key) !== undefined;
}

export function jsonType(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) || typeof value === "bigint" ? "integer" : typeof value;
}

export function fitsType(shape: Shape, value: unknown): boolean {
  const type = jsonType(value);
  if (shape["x-kubernetes-int-or-string"]) return type === "integer" || type === "string";
  return !shape.type || shape.type === type || (shape.type === "number" && type === "integer");
}
