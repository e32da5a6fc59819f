import { from, lastValueFrom, mergeMap, toArray } from "rxjs";
import { findPins } from "../../../src/core/outline/pins.ts";
import { explainError } from "../../../src/kube/errors.ts";
import { listForbiddenCommands } from "../../../src/remote/command-rights.ts";
import { ResourceClient } from "../../../src/remote/resource-client.ts";
import { keyOf } from "../../../src/resource/object.ts";
import type { ReviewedObject, SelectedObject, SelectionRequest } from "../../protocol/selection.ts";
import { buildObjectDetails } from "../object-details.ts";
import type { ClusterContext } from "./context.ts";
import type { Fleet } from "./fleet.ts";
import { findPauseProhibition } from "./pause.ts";

const CONCURRENCY = 8;
const DELETED = "It has been deleted.";

/** Reads and edits a kind's objects in one namespace. It throws for a namespace that the visualizer does not show. */
export async function openResources(
  { client, namespace: only }: ClusterContext,
  { charted: { kind } }: Fleet,
  namespace: string | undefined,
): Promise<ResourceClient> {
  const location = await client.locate(kind);
  if (only && location.namespaced && namespace !== only) throw new Error(`Only the namespace ${only} is served here.`);
  return new ResourceClient(client, { ...kind, location }, namespace);
}

/** Finds how each selected object is now, and whether the user may do to it what they are about to. It changes nothing. */
export async function reviewSelection(
  context: ClusterContext,
  fleet: Fleet,
  { objects, command }: SelectionRequest,
  signal: AbortSignal,
): Promise<ReviewedObject[]> {
  const review = async (object: SelectedObject): Promise<Partial<ReviewedObject>> => {
    // Node.js warns of a leak when many requests listen to one signal.
    const own = AbortSignal.any([signal]);
    const resources = await openResources(context, fleet, object.namespace);
    if (fleet.members.value.items.get(keyOf(object))?.uid !== object.uid) return { obstacle: DELETED };
    return command === undefined
      ? { obstacle: await findPauseProhibition(resources, object.name, own) }
      : reviewCommand(context, fleet, { resources, object, command }, own);
  };
  const reviewed = from(objects).pipe(
    mergeMap(async (object, index) => {
      const found = await review(object).catch((error: unknown) => ({ obstacle: explainError(error) }));
      return { index, object: { ...object, ...found } };
    }, CONCURRENCY),
    toArray(),
  );
  return (await lastValueFrom(reviewed)).sort((a, b) => a.index - b.index).map(({ object }) => object);
}

async function reviewCommand(
  context: ClusterContext,
  fleet: Fleet,
  { resources, object, command }: { resources: ResourceClient; object: SelectedObject; command: string },
  signal: AbortSignal,
): Promise<Partial<ReviewedObject>> {
  const declared = fleet.charted.outline?.commands.find(({ name }) => name === command);
  if (!declared) return { obstacle: `Its kind has no command ${command}.` };
  const [stored, [forbidden]] = await Promise.all([
    context.client.get(resources.kind, object, signal),
    listForbiddenCommands(resources, object.name, [command], signal),
  ]);
  if (stored?.metadata.uid !== object.uid) return { obstacle: DELETED };
  const whole = buildObjectDetails(stored, fleet.summarize(stored), fleet.tree, context.getExplainOptions(fleet), []);
  const offer = whole.commands?.find(({ name }) => name === command);
  const refusal = offer?.takes
    ? undefined
    : offer
      ? `Not accepted in this state${offer.refusal ? `: ${offer.refusal}` : "."}`
      : "It has no checkpoint yet.";
  const obstacle = forbidden?.reason ?? refusal;
  const isPinned = obstacle === undefined && findPins(declared.data?.schema).length > 0;
  const unused = { context: undefined, ...(!isPinned && { spec: undefined, status: undefined }) };
  return { obstacle, details: { ...whole, ...unused } };
}
