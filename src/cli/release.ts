import { DOMAIN } from "../core/controller.ts";
import { hasStatus } from "../kube/errors.ts";
import { type LocatedKind, ResourceClient } from "../remote/resource-client.ts";
import { Role, RoleBinding } from "../resource/built-in.ts";
import type { KubeObject } from "../resource/object.ts";
import { ROLE_FINALIZER } from "../runtime/role-protection.ts";
import { type ConnectionFlags, scopeOf, targetOf } from "./target.ts";
import { print } from "./terminal.ts";

export async function release(
  target: string,
  flags: ConnectionFlags & { all?: boolean; finalizer?: string },
): Promise<void> {
  if (flags.all && target.includes("/")) throw new Error(`With --all, give the kind alone, not "${target}".`);
  const { scope, name } = flags.all
    ? { scope: await scopeOf(target, flags), name: undefined }
    : await targetOf(target, flags);
  const own = flags.finalizer ?? (await scope.outline())?.finalizer;
  const isOurs = (finalizer: string): boolean =>
    finalizer === own || (!flags.finalizer && finalizer.startsWith(`${DOMAIN}/`));
  const withoutOurs = (object: KubeObject): object[] => removeFinalizers(object, isOurs);

  const objects = name
    ? [await scope.read(name)]
    : await scope.client.list({ kind: scope.kind, namespace: scope.namespace, metadataOnly: true });
  const guarded = objects.filter((object) => withoutOurs(object).length > 0);
  for (const { metadata } of guarded) {
    const released = await scope.edit(metadata.name, withoutOurs).catch(async (error: unknown) => {
      // One that has gone since the list needs no release, and must not keep the others from theirs.
      if (await scope.client.get(scope.kind, metadata)) throw error;
    });
    if (!released) continue;
    const after = metadata.deletionTimestamp ? "Its clean-up will not run." : "A running controller will put it back.";
    print(`Removed the finalizer from ${scope.nameOf(metadata.name)}. ${after}`);
  }
  const freed = flags.all && scope.namespace ? await releaseRoles(scope) : 0;
  if (guarded.length + freed > 0) return;
  const others = new Set(objects.flatMap(({ metadata }) => metadata.finalizers ?? []));
  print(
    `No finalizer of kubactor's is there to remove.${others.size > 0 ? ` Name another with --finalizer: ${[...others].join(", ")}.` : ""}`,
  );
}

/** A controller that was stopped before its objects were gone has left its Roles protected. Returns how many were freed. */
async function releaseRoles({ client, namespace }: ResourceClient): Promise<number> {
  const unprotect = (role: KubeObject): object[] => removeFinalizers(role, (name) => name === ROLE_FINALIZER);
  let count = 0;
  for (const kind of [Role, RoleBinding]) {
    const scope = new ResourceClient(client, kind as LocatedKind, namespace);
    const roles = await client.list({ kind, namespace, metadataOnly: true }).catch((error: unknown) => {
      if (hasStatus(error, 403)) return [];
      throw error;
    });
    for (const { metadata } of roles.filter((role) => unprotect(role).length > 0)) {
      if (!(await scope.edit(metadata.name, unprotect))) continue;
      print(`Removed the finalizer from ${scope.nameOf(metadata.name)}.`);
      count++;
    }
  }
  return count;
}

function removeFinalizers({ metadata: { finalizers = [] } }: KubeObject, matches: (name: string) => boolean): object[] {
  const value = finalizers.filter((name) => !matches(name));
  return value.length < finalizers.length ? [{ op: "replace", path: "/metadata/finalizers", value }] : [];
}
