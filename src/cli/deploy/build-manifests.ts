import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { formatSelector } from "../../resource/selector.ts";
import { electionRights } from "../../runtime/rights.ts";
import { roleProtectionRights } from "../../runtime/role-protection.ts";
import { migrationRights } from "../../runtime/versions/rights.ts";
import { CONVERSION_PATH, toWebhookClient, type WebhookAddress } from "../../runtime/webhooks/address.ts";
import { buildWebhookConfiguration, webhookRights } from "../../runtime/webhooks/configuration.ts";
import { buildCrds, buildPolicies } from "../commands/crds.ts";
import type { Deployable, Release } from "./deployable.ts";
import { call, itemsOf, mapItems, when } from "./expression.ts";
import { permitRights } from "./permit-rights.ts";
import {
  type Account,
  bindExtraRole,
  buildMetricsRbac,
  buildRbac,
  formatExtraBindingName,
  formatRoleName,
  type ServedNamespaces,
} from "./rbac.ts";
import { buildSenderRoles } from "./sender-roles.ts";
import type { Settings } from "./settings.ts";
import { buildSelectorLabels, buildWorkload, formatWebhookServiceName } from "./workload.ts";

/** Everything that deploys an operator, in the order in which it is applied. */
export type Manifests = Record<"definitions" | "rbac" | "workload" | "webhooks", Manifest[]>;

/** What the account's own roles depend on. */
type RoleSource = Release & { flags: Pick<Deployable["flags"], "bindRole"> };

/** Builds the objects that `manifests` prints or, if the settings are expressions, the templates of a chart. */
export function buildManifests(deployable: Deployable, settings: Settings): Manifests {
  const { modules, flags, controllers, compiled, webhooks } = deployable;
  const { watchNamespaces, metrics } = settings.choices;
  const address = toWebhookAddress(settings);
  const byScope = <T>(build: (served: ServedNamespaces) => T[]): T[] =>
    when(watchNamespaces, build(watchNamespaces), build(undefined));
  const args = [
    ...modules.map(({ name }) => name),
    ...settings.optionArgs,
    ...when(watchNamespaces, [
      `--namespace=${call("join", [",", watchNamespaces], (comma: string, names: string[]) => names.join(comma))}`,
      ...listProtectedRoles(deployable, settings).map((role) => `--protect-role=${role}`),
    ]),
    ...(flags.selector ? [`--selector=${formatSelector(flags.selector)}`] : []),
  ];
  const configurations =
    webhooks &&
    byScope((served) => {
      const scope = { namespaces: served ? itemsOf<string>(served) : undefined, selector: flags.selector };
      return [buildWebhookConfiguration(webhooks, address, scope)];
    });
  const crds = buildCrds(controllers, toWebhookClient(address, CONVERSION_PATH));
  return {
    definitions: [...crds.map((crd) => ({ ...crd })), ...buildPolicies(modules, controllers)],
    rbac: addLabels(settings, [
      ...byScope((served) => buildOwnRbac(deployable, settings, served)),
      ...buildSenderRoles(settings, compiled),
      ...when(metrics.secure, buildMetricsRbac(settings)),
    ]),
    workload: addLabels(settings, buildWorkload({ ...settings, args, webhooks })),
    webhooks: addLabels(settings, configurations ?? []),
  };
}

export function buildLabels(settings: Settings): Record<string, string> {
  return { ...buildSelectorLabels(settings), "app.kubernetes.io/managed-by": settings.managedBy };
}

/** The Roles and RoleBindings that the process protects in each namespace, if it serves only some. */
export function listProtectedRoles({ compiled, flags: { bindRole } }: RoleSource, account: Account): string[] {
  if (!compiled.some(({ chart }) => chart.handlesDeletion)) return [];
  return [formatRoleName(account), ...(bindRole ? [formatExtraBindingName(account, bindRole)] : [])];
}

function addLabels(settings: Settings, manifests: Manifest[]): Manifest[] {
  const labels = buildLabels(settings);
  return mapItems(manifests, (manifest) => ({ ...manifest, metadata: { ...manifest.metadata, labels } }));
}

function toWebhookAddress(account: Account): WebhookAddress {
  return { service: { name: formatWebhookServiceName(account), namespace: account.namespace } };
}

/** Builds the roles and bindings that give the account all that the running controllers need. */
export function buildOwnRbac(deployable: RoleSource, account: Account, served: ServedNamespaces): Manifest[] {
  const { compiled, webhooks, flags } = deployable;
  const { namespace } = account;
  const namespaces = served ? itemsOf<string>(served) : undefined;
  const protectedRoles = listProtectedRoles(deployable, account);
  const rights = [
    ...(webhooks ? webhookRights(webhooks, toWebhookAddress(account), namespace) : []),
    ...migrationRights(webhooks?.converted ?? [], namespaces),
    ...deployable.rights,
    ...electionRights(namespace),
    ...permitRights(compiled, namespace),
    ...(namespaces && protectedRoles.length > 0 ? roleProtectionRights(protectedRoles, namespaces) : []),
  ];
  return [
    ...buildRbac(account, rights, served),
    ...(flags.bindRole ? bindExtraRole(account, flags.bindRole, served) : []),
  ];
}
