import { type Controller, getCompiled } from "../core/controller.ts";
import { buildCrdWithOutline } from "../core/outline/outline.ts";
import type { Crd } from "../resource/crd/crd.ts";
import { buildAdmissionPolicies, type Manifest, buildDeletionPolicies } from "../resource/crd/admission-policy.ts";
import { formatYaml } from "./format-objects.ts";
import type { Loaded } from "./load.ts";
import { controllersOffline } from "./offline.ts";

export async function crds(modules: readonly Loaded[], flags: object): Promise<void> {
  const controllers = await controllersOffline(modules, flags);
  const found = [...crdsOf(controllers), ...policiesFor(modules, controllers)];
  if (found.length === 0) console.error("These controllers define no kind of their own, so there is no CRD to print.");
  process.stdout.write(formatYaml(found));
}

/** One CRD for each kind that the controllers define. */
export function crdsOf(controllers: readonly Controller[]): Crd[] {
  const defining = controllers.map(getCompiled).filter(({ resource }) => resource.definition);
  return [...new Map(defining.map(buildCrdWithOutline).map((crd) => [crd.metadata.name, crd])).values()];
}

export function policiesFor(modules: readonly Loaded[], controllers: readonly Controller[]): Manifest[] {
  return [
    ...[...new Set(controllers.map((controller) => getCompiled(controller).resource))].flatMap(buildDeletionPolicies),
    ...modules.flatMap(({ operator }) => operator.admission ?? []).flatMap(buildAdmissionPolicies),
  ];
}
