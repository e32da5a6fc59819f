import type { CompiledController } from "../../core/controller.ts";
import { CONTROLLER_REVISION, nameMarker } from "../../kube/apply/cascade-marker.ts";
import { buildOwnerVersionPatch, namesOtherVersion } from "../../kube/apply/owner-version.ts";
import { childSelector } from "../../kube/apply/ownership.ts";
import { explainError, hasStatus } from "../../kube/errors.ts";
import type { Kind, KubeObject, ObjectName } from "../../resource/object.ts";
import type { MigrationContext } from "./context.ts";
import { listWork, workThrough } from "./worklist.ts";

/** Moves the owner references of a controller's children to the current version. Resolves to the failures. */
export async function migrateChildren(
  context: MigrationContext,
  controller: CompiledController,
  isInShare: (child: KubeObject) => boolean = () => true,
): Promise<string[]> {
  const { name, resource } = controller;
  const isOutdated = (child: KubeObject): boolean =>
    child.metadata.ownerReferences?.some((reference) => namesOtherVersion(reference, resource)) === true;
  const failures: string[] = [];
  for (const kind of listChildKinds(context, controller)) {
    const query = { kind, selector: childSelector(name) };
    const children = await listWork(context, query, (child) => isOutdated(child) && isInShare(child)).catch(
      (error: unknown) => {
        // A kind that is not installed has no objects.
        if (!hasStatus(error, 404)) failures.push(`the children of the kind ${kind.kind}: ${explainError(error)}`);
        return [];
      },
    );
    failures.push(...(await workThrough(context, children, (child) => migrateOwner(context, controller, kind, child))));
  }
  return failures;
}

/** Does the same for an owner's cascade marker, if it has one. Markers have no label, so they cannot be listed. */
export async function migrateCascadeMarker(
  context: MigrationContext,
  controller: CompiledController,
  owner: ObjectName,
): Promise<void> {
  if (!owner.namespace || !controller.options.owns?.length) return;
  await migrateOwner(context, controller, CONTROLLER_REVISION, nameMarker(controller.name, owner));
}

async function migrateOwner(
  { client, signal }: MigrationContext,
  controller: CompiledController,
  kind: Kind,
  name: ObjectName,
): Promise<void> {
  const object = await client.get(kind, name, signal);
  const patch = object && buildOwnerVersionPatch(object, { kind: controller.resource, controller: controller.name });
  if (patch) await client.request(kind, name, { ...patch, signal });
}

/** The kinds in `owns`, and those that `rights` lets the controller create, find and patch. */
function listChildKinds({ dedupLog }: MigrationContext, { resource, options }: CompiledController): Kind[] {
  const { owns = [], rights = [] } = options;
  const kinds = new Map<string, Kind>();
  const identify = ({ apiVersion, kind }: Kind): string => `${apiVersion} ${kind}`;
  for (const kind of owns.map((entry) => ("resource" in entry ? entry.resource : entry))) {
    kinds.set(identify(kind), kind);
  }
  for (const { resource: kind, subresource, verbs } of rights) {
    if (subresource || !verbs.includes("create") || kinds.has(identify(kind))) continue;
    const granted = rights
      .filter(
        (right) =>
          identify(right.resource) === identify(kind) && !(right.subresource ?? right.names ?? right.namespace),
      )
      .flatMap((right) => right.verbs);
    if ((["get", "list", "patch"] as const).every((verb) => granted.includes(verb))) kinds.set(identify(kind), kind);
    else {
      dedupLog.warnOnce(
        `The controller may create a ${kind.kind}, but not list and patch them. If any is a child of a ${resource.kind}, it will outlive its owner once the version that it was made under is no longer served. Add ${kind.kind} to owns.`,
      );
    }
  }
  return [...kinds.values()];
}
