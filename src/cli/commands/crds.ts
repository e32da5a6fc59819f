import { buildCommandPolicies } from "../../core/command-policies.ts";
import { type Controller, getCompiled } from "../../core/controller.ts";
import { buildCrdWithOutline } from "../../core/outline/outline.ts";
import type { Crd, WebhookClient } from "../../resource/crd/crd.ts";
import {
  buildAdmissionPolicies,
  type Manifest,
  buildDeletionPolicies,
  buildVersionPolicies,
} from "../../resource/crd/admission-policy.ts";
import { CONVERSION_PATH, toWebhookClient } from "../../runtime/webhooks/address.ts";
import { buildWebhookConfiguration } from "../../runtime/webhooks/configuration.ts";
import { explainWebhookNeed, findWebhookNeeds } from "../../runtime/webhooks/needs.ts";
import { formatYaml } from "../format-objects.ts";
import type { LoadedModule } from "../load.ts";
import { createControllersOffline } from "../offline.ts";

/** `kubactor crds`: prints the controllers' CRDs and admission policies, and with a URL their webhook configuration. */
export async function crds(modules: readonly LoadedModule[], flags: { webhookUrl?: string }): Promise<void> {
  const controllers = await createControllersOffline(modules, flags);
  const compiled = controllers.map(getCompiled);
  const address = flags.webhookUrl === undefined ? undefined : { url: flags.webhookUrl };
  const [need] = compiled.flatMap((controller) => explainWebhookNeed(controller) ?? []);
  if (need && !address) {
    throw new Error(
      `${need}. Use kubactor manifests, which deploys one, or give --webhook-url for a controller that runs outside the cluster.`,
    );
  }
  const needs = address && findWebhookNeeds(compiled);
  const found = [
    ...buildCrds(controllers, address && toWebhookClient(address, CONVERSION_PATH)),
    ...buildPolicies(modules, controllers),
    ...(needs ? [buildWebhookConfiguration(needs, address)] : []),
  ];
  if (found.length === 0) console.error("These controllers define no kind of their own, so there is no CRD to print.");
  process.stdout.write(formatYaml(found));
}

/** Builds one CRD for each kind that the controllers define. Previous versions are left out unless `conversion` is given. */
export function buildCrds(controllers: readonly Controller[], conversion?: WebhookClient): Crd[] {
  const defining = controllers.map(getCompiled).filter(({ resource }) => resource.definition);
  const built = defining.map((controller) => buildCrdWithOutline(controller, conversion));
  return [...new Map(built.map((crd) => [crd.metadata.name, crd])).values()];
}

/** Builds the admission policies that the kinds and operators ask for, with their bindings. */
export function buildPolicies(modules: readonly LoadedModule[], controllers: readonly Controller[]): Manifest[] {
  return [
    ...[...new Set(controllers.map((controller) => getCompiled(controller).resource))].flatMap(buildDeletionPolicies),
    ...[...new Set(controllers.map((controller) => getCompiled(controller).resource))].flatMap(buildVersionPolicies),
    ...buildCommandPolicies(controllers.map(getCompiled)),
    ...modules.flatMap(({ operator }) => operator.admission ?? []).flatMap(buildAdmissionPolicies),
  ];
}
