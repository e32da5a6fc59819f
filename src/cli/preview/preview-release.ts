import { observe } from "../../core/step/observe.ts";
import { type ManagedFields, toFieldManager } from "../../kube/apply/managed-fields.ts";
import { Cache, type CacheSpec } from "../../kube/cache/cache.ts";
import type { KubeObject } from "../../resource/object.ts";
import { matchesSelector, parseSelector } from "../../resource/selector.ts";
import { buildPrimaryCacheSpec, describeNotServed, findSuccessor, isNarrowed } from "../../runtime/actor/selection.ts";
import { checkStoredObjects } from "./cluster/check-crd.ts";
import { isNamespaced } from "./cluster/kind-source.ts";
import { SnapshotClient } from "./cluster/snapshot-client.ts";
import { type ObjectContext, type PreviewContext, readObjectContext } from "./objects/context.ts";
import { describeStall } from "./objects/find-stall.ts";
import { previewObject } from "./objects/preview-object.ts";

/** Reports what each controller would do to its stored objects when it starts. It holds one page of them at a time. */
export async function previewRelease(context: PreviewContext): Promise<void> {
  const { client, controllers, scope, report } = context;
  const sources = controllers.map(({ source }) => source);
  const onListed = checkStoredObjects(report);
  for (const entry of controllers) {
    const snapshot = new SnapshotClient(client, sources, report, onListed);
    const objectContext = await readObjectContext(context, entry, snapshot);
    // It stays empty, and only tells what the runtime's cache would keep of an object.
    const cache = new Cache(buildSelection(context, objectContext));
    const previewPage = async (listed: KubeObject[]): Promise<void> => {
      for (const object of listed.flatMap((whole) => cache.keep(whole) ?? [])) {
        report.objectCount++;
        for (const statement of await previewObject(objectContext, object, "restart")) report.add(statement, object);
      }
    };
    for (const namespace of (isNamespaced(entry.source) && scope.namespaces) || [undefined]) {
      await snapshot.forEachPage({ ...cache.spec, namespace }, previewPage);
    }
  }
}

/**
 * Returns the spec of the runtime's cache of a controller's own kind, without the objects that another controller has
 * taken over. That cache leaves out an object which no longer matches and has neither a finalizer nor a checkpoint of
 * ours. So the selector is applied here, where such an object can be reported.
 */
function buildSelection(context: PreviewContext, { controller, deployed }: ObjectContext): CacheSpec {
  const spec = buildPrimaryCacheSpec(controller, context);
  if (!isNarrowed(controller)) return spec;
  const { outline } = deployed ?? {};
  // Nothing marks such an object when it is given up, so only the deployed chart can tell that it is served now.
  const matchesDeployed = ({ metadata }: KubeObject): boolean =>
    outline !== undefined &&
    (outline.selector ? matchesSelector(parseSelector(outline.selector), metadata.labels) : !outline.narrowed);
  const filter = (object: KubeObject, managedFields: ManagedFields | undefined): boolean => {
    if (observe(controller, object).matches) return true;
    const { cleanUpUnmatched } = controller.options;
    const whole = { ...object, metadata: { ...object.metadata, managedFields } };
    if (!cleanUpUnmatched && findSuccessor(controller, whole, undefined)) return false;
    const isKept =
      matchesSelector(spec.selector, object.metadata.labels) && spec.filter?.(object, managedFields) !== false;
    const wasServed = managedFields?.some(({ manager }) => manager === toFieldManager(controller.name));
    if (!isKept && wasServed && matchesDeployed(object)) {
      context.report.add(describeStall(object, describeNotServed(controller), "restart"), object);
    }
    return isKept;
  };
  return { ...spec, selector: outline ? context.scope.selector : spec.selector, filter };
}
