import pLimit from "p-limit";
import { statusOf } from "../core/step/observe.ts";
import type { KubeObject, LabelSelector } from "../resource/object.ts";
import { matchesSelector } from "../resource/selector.ts";
import { ResourceClient } from "./resource-client.ts";

const CONCURRENT_RESETS = 8;

/** What became of one object. `what` names it, as in `Website default/blog`. */
export type ResetResult = { what: string } & (
  | { outcome: "dropped" | "skipped" }
  | { outcome: "failed"; error: unknown }
);

interface ResetOptions {
  selector?: LabelSelector | undefined;
  /** Tells what would be dropped, and writes nothing. */
  dryRun?: boolean | undefined;
}

/** Drops an object's checkpoint, if it has one and matches the selector. Resolves to whether it did. */
export async function resetObject(
  resources: ResourceClient,
  name: string,
  { selector, dryRun }: ResetOptions,
): Promise<boolean> {
  // A waiting command is dropped too, since it was meant for the old state.
  const listRemovals = (object: KubeObject): object[] =>
    ["machine", "command"]
      .filter((key) => key in statusOf(object) && matchesSelector(selector, object.metadata.labels))
      .map((key) => ({ op: "remove", path: `/status/${key}` }));
  if (dryRun) return listRemovals(await resources.read(name)).length > 0;
  return (await resources.edit(name, listRemovals, "status")) !== undefined;
}

/**
 * Resets each object that the selector matches, and reports each as it is done. One that fails does not stop the others.
 * If `resources` has no namespace, this covers all namespaces.
 */
export async function resetObjects(
  { client, kind, namespace }: ResourceClient,
  options: ResetOptions,
  report: (result: ResetResult) => void,
): Promise<void> {
  const objects = await client.list({ kind, namespace, selector: options.selector, metadataOnly: true });
  const resetListed = async ({ metadata }: KubeObject): Promise<void> => {
    const resources = new ResourceClient(client, kind, metadata.namespace);
    const what = resources.nameOf(metadata.name);
    try {
      report({ what, outcome: (await resetObject(resources, metadata.name, options)) ? "dropped" : "skipped" });
    } catch (error) {
      // An object that was deleted since the list needs no reset.
      const exists = await client.get(kind, metadata).then(Boolean, () => true);
      report(exists ? { what, outcome: "failed", error } : { what, outcome: "skipped" });
    }
  };
  const limit = pLimit(CONCURRENT_RESETS);
  await Promise.all(objects.map((object) => limit(resetListed, object)));
}
