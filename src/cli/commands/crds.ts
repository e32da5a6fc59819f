import { buildCommandPolicies } from "../../core/command-policies.ts";
import { type Controller, getCompiled } from "../../core/controller.ts";
import { buildCrdWithOutline } from "../../core/outline/outline.ts";
import type { Crd } from "../../resource/crd/crd.ts";
import { buildAdmissionPolicies, type Manifest, buildDeletionPolicies } from "../../resource/crd/admission-policy.ts";
import { formatYaml } from "../format-objects.ts";
import type { LoadedModule } from "../load.ts";
import { createControllersOffline } from "../offline.ts";

/** `kubactor crds`: prints the controllers' CRDs and admission policies. */
export async function crds(modules: readonly LoadedModule[], flags: object): Promise<void> {
  const controllers = await createControllersOffline(modules, flags);
  const found = [...buildCrds(controllers), ...buildPolicies(modules, controllers)];
  if (found.length === 0) console.error("These controllers define no kind of their own, so there is no CRD to print.");
  process.stdout.write(formatYaml(found));
}

/** Builds one CRD for each kind that the controllers define. */
export function buildCrds(controllers: readonly Controller[]): Crd[] {
  const defining = controllers.map(getCompiled).filter(({ resource }) => resource.definition);
  return [...new Map(defining.map(buildCrdWithOutline).map((crd) => [crd.metadata.name, crd])).values()];
}

/** Builds the admission policies that the kinds and operators ask for, with their bindings. */
export function buildPolicies(modules: readonly LoadedModule[], controllers: readonly Controller[]): Manifest[] {
  return [
    ...[...new Set(controllers.map((controller) => getCompiled(controller).resource))].flatMap(buildDeletionPolicies),
    ...buildCommandPolicies(controllers.map(getCompiled)),
    ...modules.flatMap(({ operator }) => operator.admission ?? []).flatMap(buildAdmissionPolicies),
  ];
}
