import { groupOf, type Kind } from "../../../resource/object.ts";
import { BUILT_IN, CRDS } from "./built-in-kinds.ts";
import { listServedVersions } from "./custom-kinds.ts";
import { qualifyName } from "../status-error.ts";
import type { ServedKind } from "./served.ts";
import type { Storage } from "../storage.ts";

const BY_RESOURCE: ReadonlyMap<string, ServedKind> = new Map(BUILT_IN.map((kind) => [kind.resource, kind]));

/** Lists the kinds that are served: the built-in ones, and those of the stored CRDs. */
export function servedKinds(storage: Storage): ServedKind[] {
  return [...BUILT_IN, ...storage.list(CRDS).flatMap(({ object }) => listServedVersions(object))];
}

export function findKindByPlural(storage: Storage, apiVersion: string, plural: string): ServedKind | undefined {
  const resource = qualifyName(plural, groupOf({ apiVersion }));
  const builtIn = BY_RESOURCE.get(resource);
  if (builtIn) return builtIn.apiVersion === apiVersion ? builtIn : undefined;
  const crd = storage.get(CRDS, { name: resource });
  return crd && listServedVersions(crd.object).find((kind) => kind.apiVersion === apiVersion);
}

export function findKindByName(storage: Storage, { apiVersion, kind }: Kind): ServedKind | undefined {
  return servedKinds(storage).find((served) => served.kind === kind && served.apiVersion === apiVersion);
}
