import type { CompiledController } from "../../core/controller.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { groupOf } from "../../resource/object.ts";
import { chartRight, senderRights } from "../../runtime/rights.ts";
import { type Account, buildRole, formatRoleName, guessPlural } from "./rbac.ts";

/** Builds the ClusterRoles for people who send commands: one for all commands, one for each, and one for the charts. */
export function buildSenderRoles(account: Account, controllers: readonly CompiledController[]): Manifest[] {
  const prefix = formatRoleName(account);
  const receivers = controllers.filter(
    ({ commands, durable, options }) => Object.keys(commands).length > 0 && (durable || options.commands),
  );
  if (receivers.length === 0) return [];
  const forAll = receivers.flatMap(({ resource, commands }) => senderRights(resource, Object.keys(commands)));
  const forEach = receivers.flatMap(({ resource, commands }) =>
    Object.keys(commands).map((command) =>
      buildRole(
        `${prefix}:send:${guessPlural(resource)}.${groupOf(resource)}:${command}`,
        senderRights(resource, [command]),
      ),
    ),
  );
  // A CRD is in no namespace, so those who have the other roles through a RoleBinding need this one in the cluster.
  const forCharts = receivers.map(({ resource }) => chartRight(resource));
  return [
    buildRole(`${prefix}:send`, forAll),
    ...new Map(forEach.map((role) => [role.metadata.name, role])).values(),
    buildRole(`${prefix}:read-charts`, forCharts),
  ];
}
