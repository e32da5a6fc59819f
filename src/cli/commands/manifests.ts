import { existsSync } from "node:fs";
import { type CompiledController, getCompiled } from "../../core/controller.ts";
import { locateBuiltInKind, listKindsDefinedBy, locateKind } from "../../operands/manifests/kinds.ts";
import type { Kind, LabelSelector } from "../../resource/object.ts";
import { formatSelector } from "../../resource/selector.ts";
import { electionRights, deriveRights } from "../../runtime/rights.ts";
import { roleProtectionRights } from "../../runtime/role-protection.ts";
import { migrationRights } from "../../runtime/versions/rights.ts";
import { CONVERSION_PATH, toWebhookClient } from "../../runtime/webhooks/address.ts";
import { buildWebhookConfiguration, webhookRights } from "../../runtime/webhooks/configuration.ts";
import { findWebhookNeeds } from "../../runtime/webhooks/needs.ts";
import { buildCrds, buildPolicies } from "./crds.ts";
import {
  buildRbac,
  lacksRightToGrant,
  bindExtraRole,
  formatRoleName,
  formatExtraBindingName,
  guessPlural,
} from "../deploy/rbac.ts";
import { permitRights } from "../deploy/permit-rights.ts";
import { buildSenderRoles } from "../deploy/sender-roles.ts";
import { buildWorkload, formatWebhookServiceName } from "../deploy/workload.ts";
import { MAX_NAME_LENGTH } from "../flags/parse.ts";
import { formatYaml } from "../format-objects.ts";
import { readCrds } from "../import/read-crds.ts";
import type { LoadedModule } from "../load.ts";
import { createControllersOffline } from "../offline.ts";
import { readFlags, writeFlags } from "../flags/operator.ts";

interface ManifestsFlags {
  image: string;
  namespace: string;
  name?: string;
  replicas: number;
  shards?: number;
  watchNamespace?: string[];
  selector?: LabelSelector;
  bindRole?: string;
}

/**
 * `kubactor manifests`: prints everything that deploys the controllers: CRDs, admission policies, RBAC and the
 * workload.
 */
export async function manifests(modules: readonly LoadedModule[], given: ManifestsFlags): Promise<void> {
  const { image, namespace, replicas, shards, selector, bindRole } = given;
  if (!/^\S+$/.test(image)) throw new Error("--image must name an image, such as registry.example.com/operator:1.0.");
  const flags: ManifestsFlags = Object.assign(
    {},
    ...modules.map(({ operator }) => operator.deployed?.({ image })),
    given,
  );
  const controllers = await createControllersOffline(modules, flags);
  const defined = modules.flatMap((module) => readDefinedKinds(module, flags));
  const withLocation = <T extends { resource: Kind }>(entry: T): T => ({
    ...entry,
    resource: locateKind(entry.resource, [...defined, locateBuiltInKind(entry.resource)]),
  });
  const compiled = controllers.map(getCompiled).map(withLocation);
  const account = { name: given.name ?? defaultName(modules[0], compiled[0]), namespace };
  const served = given.watchNamespace?.length ? given.watchNamespace : undefined;
  const cleansUp = compiled.some(({ chart }) => chart.handlesDeletion);
  const protectedRoles =
    served && cleansUp
      ? [formatRoleName(account), ...(bindRole ? [formatExtraBindingName(account, bindRole)] : [])]
      : [];
  const needs = findWebhookNeeds(compiled);
  const address = { service: { name: formatWebhookServiceName(account), namespace } };
  const rights = [
    ...(needs ? webhookRights(needs, address, namespace) : []),
    ...migrationRights(needs?.converted ?? [], served),
    ...compiled.flatMap(deriveRights).map(withLocation),
    ...electionRights(namespace),
    ...permitRights(compiled, namespace),
    ...(served && cleansUp ? roleProtectionRights(protectedRoles, served) : []),
  ];
  const args = [
    ...modules.map(({ name }) => name),
    ...modules.flatMap(({ operator }) => (operator.options ? writeFlags(operator.options, flags) : [])),
    ...(served ? [`--namespace=${served.join()}`] : []),
    ...protectedRoles.map((role) => `--protect-role=${role}`),
    ...(selector ? [`--selector=${formatSelector(selector)}`] : []),
  ];

  const guessed = rights.flatMap(({ resource }) =>
    resource.location ? [] : `${guessPlural(resource)} for ${resource.kind}`,
  );
  if (guessed.length > 0) {
    console.error(
      `Some kinds have no known plural or scope, so the roles treat them as namespaced and guess their plurals: ${[...new Set(guessed)].join(", ")}. Check the roles, or give each kind its plural and scope with externalResource.`,
    );
  }
  if (!bindRole && lacksRightToGrant(rights)) {
    console.error(
      "The controller creates roles or bindings, and Kubernetes lets it grant only rights that it holds itself. Give it those rights, in its `rights` option or with --bind-role, or else give it the verbs escalate and bind on the roles.",
    );
  }
  const made = [
    ...buildRbac(account, rights, served),
    ...(bindRole ? bindExtraRole(account, bindRole, served) : []),
    ...buildSenderRoles(account, compiled),
    ...buildWorkload({ ...account, image, args, replicas, shards, webhooks: needs }),
    ...(needs ? [buildWebhookConfiguration(needs, address, { namespaces: served, selector })] : []),
  ];
  const labels = { "app.kubernetes.io/name": account.name, "app.kubernetes.io/managed-by": "kubactor" };
  const labelled = made.map((manifest) => ({ ...manifest, metadata: { ...manifest.metadata, labels } }));
  const crds = buildCrds(controllers, toWebhookClient(address, CONVERSION_PATH));
  process.stdout.write(formatYaml([...crds, ...buildPolicies(modules, controllers), ...labelled]));
}

/** Reads the kinds that an operator's own CRD files define, for their plurals and scopes. */
function readDefinedKinds({ operator }: LoadedModule, flags: ManifestsFlags): Kind[] {
  const options = operator.options ? readFlags(operator.options, flags) : {};
  const paths = operator.crdPaths?.({ options }).filter((path) => existsSync(path)) ?? [];
  return paths.flatMap(readCrds).flatMap(({ object }) => listKindsDefinedBy(object));
}

function defaultName(module: LoadedModule | undefined, controller: CompiledController | undefined): string {
  const word = module?.builtIn ? module.name : (controller?.resource.kind.toLowerCase() ?? "kubactor");
  const suffix = "-operator";
  return word.slice(0, MAX_NAME_LENGTH - suffix.length) + suffix;
}
