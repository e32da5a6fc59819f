import type { CompiledController } from "../../core/controller.ts";
import { type Crd, toCrd } from "../../resource/crd/crd.ts";
import type { AnyResource, ResourceDefinition } from "../../resource/resource.ts";
import type { ClusterOptions } from "../cluster.ts";

/** Making a CRD takes as long as a simulated run. Each follows from its key alone, so tests stay independent. */
const MADE: WeakMap<ResourceDefinition, Crd> = new WeakMap();

/** The CRDs of the controllers' own kinds, of their dependents, and the further ones. */
export function crdsOf(controllers: readonly CompiledController[], further: ClusterOptions["crds"] = []): Crd[] {
  const used = controllers
    .flatMap(({ resource, options }) => [resource, ...(options.owns ?? []), ...(options.watches ?? [])])
    .flatMap((entry) => crdOf("resource" in entry ? entry.resource : entry) ?? []);
  const given = further.map((entry): Crd => {
    const crd = "metadata" in entry ? (entry as unknown as Crd) : crdOf(entry);
    if (crd?.kind === "CustomResourceDefinition") return crd;
    throw new Error(`The option crds cannot install ${entry.kind}. Give its CRD, or the kind from defineResource.`);
  });
  return [...new Map([...used, ...given].map((crd) => [crd.metadata.name, crd])).values()];
}

function crdOf(resource: AnyResource): Crd | undefined {
  if (!resource.definition) return undefined;
  const crd = MADE.get(resource.definition) ?? toCrd(resource);
  MADE.set(resource.definition, crd);
  return crd;
}
