import { externalResource, type Resource, type UnknownObject } from "kubactor";

export interface GroupVersionKind {
  group: string;
  version: string;
  kind: string;
}

export function apiVersionOf({ group, version }: GroupVersionKind): string {
  return group ? `${group}/${version}` : version;
}

export function groupOf({ apiVersion }: { apiVersion: string }): string {
  return apiVersion.split("/").at(-2) ?? "";
}

export function resourceOf({ apiVersion, kind }: { apiVersion: string; kind: string }): Resource<UnknownObject> {
  return externalResource(apiVersion, kind);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns the object without its type, its status and the API server's bookkeeping. */
export function stripBookkeeping(object: UnknownObject): { metadata: Partial<UnknownObject["metadata"]> } {
  const { apiVersion: _apiVersion, kind: _kind, status: _status, metadata: whole, ...content } = object;
  const { resourceVersion: _version, managedFields: _fields, ...metadata } = whole;
  return { metadata, ...content };
}
