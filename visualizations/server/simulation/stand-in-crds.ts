import type { CompiledController } from "../../../src/core/controller.ts";
import { isOptional } from "../../../src/kube/cache/optional-kind.ts";
import type { Crd } from "../../../src/resource/crd/crd.ts";
import { pluralize } from "../../../src/resource/define-resource.ts";
import { groupOf, type Kind } from "../../../src/resource/object.ts";
import type { AnyResource } from "../../../src/resource/resource.ts";
import type { MemoryServer } from "../../../src/testing/memory-server/server.ts";
import { buildCrd } from "../../../src/testing/harness/crds.ts";

/**
 * Makes the server serve each kind that the controllers name. A kind whose CRD is not known gets one that accepts any
 * object, since a controller cannot start while a kind that it watches is missing.
 */
export function installMissingKinds(server: MemoryServer, controllers: readonly CompiledController[]): void {
  const kinds = controllers.flatMap(
    ({ resource, options: { owns = [], watches = [], rights = [] } }): AnyResource[] => [
      resource,
      ...[...owns, ...watches, ...rights].map((entry) => ("resource" in entry ? entry.resource : entry)),
    ],
  );
  for (const kind of kinds) {
    // An operand installs the CRD of such a kind, and would refuse to replace one that is not its own.
    const isInstalledLater = isOptional(kind) && kind.location !== undefined;
    if (!isInstalledLater && !server.serves(kind)) server.install(buildCrd(kind) ?? buildStandIn(kind));
  }
}

function buildStandIn(given: Kind): Crd {
  const { apiVersion, kind, location } = given;
  const group = groupOf(given);
  const plural = location?.plural ?? pluralize(kind.toLowerCase());
  const version = {
    name: apiVersion.split("/").at(-1),
    served: true,
    storage: true,
    subresources: { status: {} },
    schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
  };
  const scope = location?.namespaced === false ? "Cluster" : "Namespaced";
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: [plural, group].filter(Boolean).join(".") },
    spec: { group, scope, names: { kind, plural }, versions: [version] },
  };
}
