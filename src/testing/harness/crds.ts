import type { CompiledController } from "../../core/controller.ts";
import { type Crd, toCrd } from "../../resource/crd/crd.ts";
import type { AnyResource, ResourceDefinition } from "../../resource/resource.ts";
import type { ClusterOptions } from "../cluster.ts";

/**
 * A cache of CRDs, because building one takes as long as a simulated run. A CRD depends only on its key, so tests that
 * share the cache stay independent.
 */
const CRD_CACHE: WeakMap<ResourceDefinition, Crd> = new WeakMap();

/** Returns the CRDs of the kinds that the controllers manage, own, watch or send to, and those from the option `crds`. */
export function collectCrds(controllers: readonly CompiledController[], extra: ClusterOptions["crds"] = []): Crd[] {
  const used = controllers
    .flatMap(({ resource, options }) => [
      resource,
      ...(options.owns ?? []),
      ...(options.watches ?? []),
      ...(options.sends ?? []),
    ])
    .flatMap((entry) => buildCrd("resource" in entry ? entry.resource : entry) ?? []);
  const given = extra.map((entry): Crd => {
    const crd = "metadata" in entry ? (entry as unknown as Crd) : buildCrd(entry);
    if (crd?.kind === "CustomResourceDefinition") return crd;
    throw new Error(`The option crds cannot install ${entry.kind}. Give its CRD, or the kind from defineResource.`);
  });
  return [...new Map([...used, ...given].map((crd) => [crd.metadata.name, crd])).values()];
}

/** Returns the CRD of a kind from `defineResource`. */
export function buildCrd(resource: AnyResource): Crd | undefined {
  if (!resource.definition) return undefined;
  const crd = CRD_CACHE.get(resource.definition) ?? toCrd(resource);
  CRD_CACHE.set(resource.definition, crd);
  return crd;
}
