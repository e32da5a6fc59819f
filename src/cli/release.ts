import { DOMAIN } from "../core/controller.ts";
import type { KubeObject } from "../resource/object.ts";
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
  const withoutOurs = ({ metadata: { finalizers = [] } }: KubeObject): object[] =>
    finalizers.some(isOurs)
      ? [{ op: "replace", path: "/metadata/finalizers", value: finalizers.filter((other) => !isOurs(other)) }]
      : [];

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
  if (guarded.length > 0) return;
  const others = new Set(objects.flatMap(({ metadata }) => metadata.finalizers ?? []));
  print(
    `No finalizer of kubactor's is there to remove.${others.size > 0 ? ` Name another with --finalizer: ${[...others].join(", ")}.` : ""}`,
  );
}
