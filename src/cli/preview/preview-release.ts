import { Subscription } from "rxjs";
import { observe } from "../../core/step/observe.ts";
import { type ManagedFields, toFieldManager } from "../../kube/apply/managed-fields.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import type { KubeObject } from "../../resource/object.ts";
import { matchesSelector, parseSelector } from "../../resource/selector.ts";
import { buildPrimaryCacheSpec, describeNotServed, findSuccessor, isNarrowed } from "../../runtime/actor/selection.ts";
import { openCache } from "../../runtime/dependents/open-cache.ts";
import { type PreviewContext, readDeployedChart, readObjectContext } from "./objects/context.ts";
import { describeStall } from "./objects/find-stall.ts";
import { previewObject } from "./objects/preview-object.ts";

/** Reports what each controller would do to its stored objects when it starts. */
export async function previewRelease(context: PreviewContext): Promise<void> {
  const { client, report } = context;
  for (const entry of context.controllers) {
    const primaries = openPrimaries(context, entry);
    await client.whenListed();
    const objectContext = await readObjectContext(context, entry, primaries);
    for (const object of primaries.objects.list()) {
      report.objectCount++;
      for (const statement of previewObject(objectContext, object, "restart")) report.add(statement, object);
    }
  }
}

/**
 * Opens the runtime's cache of a controller's own kind. That leaves out an object which no longer matches and has neither
 * a finalizer nor a checkpoint of ours. So the selector is applied here, where such an object can be reported.
 */
function openPrimaries(
  context: PreviewContext,
  { controller, source }: PreviewContext["controllers"][number],
): CacheReader {
  const { client, scope, report } = context;
  const spec = buildPrimaryCacheSpec(controller, context);
  const deployed = readDeployedChart(context, controller, source)?.outline;
  // Nothing marks such an object when it is given up, so only the deployed chart can tell that it is served now.
  const matchesDeployed = ({ metadata }: KubeObject): boolean =>
    deployed !== undefined &&
    (deployed.selector ? matchesSelector(parseSelector(deployed.selector), metadata.labels) : !deployed.narrowed);
  const filter = (object: KubeObject, managedFields: ManagedFields | undefined): boolean => {
    if (observe(controller, object).matches) return true;
    const whole = { ...object, metadata: { ...object.metadata, managedFields } };
    if (!controller.options.cleanUpUnmatched && findSuccessor(controller, whole, undefined)) return false;
    if (matchesSelector(spec.selector, object.metadata.labels) && spec.filter?.(object, managedFields) !== false)
      return true;
    const wasServed = managedFields?.some(({ manager }) => manager === toFieldManager(controller.name));
    if (wasServed && !controller.options.cleanUpUnmatched && matchesDeployed(object)) {
      report.add(describeStall(object, describeNotServed(controller), "restart"), object);
    }
    return false;
  };
  const widened = isNarrowed(controller) ? { ...spec, selector: scope.selector, filter } : spec;
  return openCache(client, widened, new Subscription(), () => {});
}
