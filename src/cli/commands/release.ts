import { DOMAIN } from "../../core/controller.ts";
import { hasStatus } from "../../kube/errors.ts";
import { type LocatedKind, ResourceClient } from "../../remote/resource-client.ts";
import { Role, RoleBinding } from "../../resource/built-in.ts";
import type { KubeObject } from "../../resource/object.ts";
import { ROLE_FINALIZER } from "../../runtime/role-protection.ts";
import { type ConnectionFlags, connectToKind, resolveTarget } from "../target.ts";
import { print } from "../terminal.ts";

/**
 * `kubactor release`: removes kubactor's finalizer from resources, so that they can be deleted without their clean-up.
 */
export async function release(
  target: string,
  flags: ConnectionFlags & { all?: boolean; finalizer?: string },
): Promise<void> {
  if (flags.all && target.includes("/")) throw new Error(`With --all, give the kind alone, not "${target}".`);
  const { resources, name } = flags.all
    ? { resources: await connectToKind(target, flags), name: undefined }
    : await resolveTarget(target, flags);
  const own = flags.finalizer ?? (await resources.outline())?.finalizer;
  const isOurs = (finalizer: string): boolean =>
    finalizer === own || (!flags.finalizer && finalizer.startsWith(`${DOMAIN}/`));
  const withoutOurs = (object: KubeObject): object[] => removeFinalizers(object, isOurs);

  const objects = name
    ? [await resources.read(name)]
    : await resources.client.list({ kind: resources.kind, namespace: resources.namespace, metadataOnly: true });
  const guarded = objects.filter((object) => withoutOurs(object).length > 0);
  for (const { metadata } of guarded) {
    const released = await resources.edit(metadata.name, withoutOurs).catch(async (error: unknown) => {
      // An object that was deleted since the list needs no release, and must not stop the release of the others.
      if (await resources.client.get(resources.kind, metadata)) throw error;
    });
    if (!released) continue;
    const after = metadata.deletionTimestamp ? "Its clean-up will not run." : "A running controller will put it back.";
    print(`Removed the finalizer from ${resources.nameOf(metadata.name)}. ${after}`);
  }
  const freed = flags.all && resources.namespace ? await releaseRoles(resources) : 0;
  if (guarded.length + freed > 0) return;
  const others = new Set(objects.flatMap(({ metadata }) => metadata.finalizers ?? []));
  print(
    `Found no finalizer of kubactor's to remove.${others.size > 0 ? ` Name another with --finalizer: ${[...others].join(", ")}.` : ""}`,
  );
}

/**
 * Removes the finalizer from the Roles and RoleBindings of a controller that was stopped before its objects were gone.
 * It returns how many it changed.
 */
async function releaseRoles({ client, namespace }: ResourceClient): Promise<number> {
  const unprotect = (role: KubeObject): object[] => removeFinalizers(role, (name) => name === ROLE_FINALIZER);
  let count = 0;
  for (const kind of [Role, RoleBinding]) {
    const resources = new ResourceClient(client, kind as LocatedKind, namespace);
    const roles = await client.list({ kind, namespace, metadataOnly: true }).catch((error: unknown) => {
      if (hasStatus(error, 403)) return [];
      throw error;
    });
    for (const { metadata } of roles.filter((role) => unprotect(role).length > 0)) {
      if (!(await resources.edit(metadata.name, unprotect))) continue;
      print(`Removed the finalizer from ${resources.nameOf(metadata.name)}.`);
      count++;
    }
  }
  return count;
}

function removeFinalizers({ metadata: { finalizers = [] } }: KubeObject, matches: (name: string) => boolean): object[] {
  const value = finalizers.filter((name) => !matches(name));
  return value.length < finalizers.length ? [{ op: "replace", path: "/metadata/finalizers", value }] : [];
}
