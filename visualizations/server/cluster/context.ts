import { describeCause } from "../../../src/analysis/describe/cause.ts";
import { explainObject, type ExplainOptions } from "../../../src/analysis/describe/explain.ts";
import type { Client } from "../../../src/kube/client/client.ts";
import { shorten } from "../../../src/resource/errors.ts";
import { groupOf, type Kind, type KubeObject, keyOf, type ObjectName } from "../../../src/resource/object.ts";
import type { RelatedObject } from "../../protocol/relations.ts";
import type { Fleet, FleetMember } from "./fleet.ts";

export const LONGEST_CAUSE = 300;

/** What a view needs to look beyond one kind. */
export interface ClusterContext {
  client: Client;
  /** The only namespace to show. */
  namespace: string | undefined;
  listFleets(): readonly Fleet[];
  /** The Leases by which controllers elect their leaders. */
  listElections(): Iterable<KubeObject>;
  getExplainOptions(fleet: Fleet): ExplainOptions;
}

/** Works out each fleet's value once for a view, however many of its objects ask. A view is built with no `await`. */
export function cacheWhileBuilding<T>(compute: (fleet: Fleet) => T): (fleet: Fleet) => T {
  const cache = new Map<Fleet, T>();
  return (fleet) => {
    if (cache.size === 0) queueMicrotask(() => cache.clear());
    const value = cache.get(fleet) ?? compute(fleet);
    cache.set(fleet, value);
    return value;
  };
}

export function toRelatedObject(context: ClusterContext, fleet: Fleet, member: FleetMember): RelatedObject {
  const { name, namespace, summary } = member;
  const options = context.getExplainOptions(fleet);
  const explanation = explainObject(summary, fleet.tree, options);
  const { health } = explanation;
  return {
    kind: fleet.charted.kind.kind,
    kindId: fleet.charted.id,
    name,
    namespace,
    health,
    state: shorten(summary.leaves.join(", "), LONGEST_CAUSE),
    cause:
      health === "ready"
        ? undefined
        : shorten(describeCause(summary, fleet.tree, explanation, options.now), LONGEST_CAUSE),
  };
}

/** Finds an object among those that have a chart. If several controllers serve it, one that stores its state is chosen. */
export function findMember(
  context: ClusterContext,
  object: ObjectName & { uid: string },
): [Fleet, FleetMember] | undefined {
  const found = context.listFleets().flatMap((fleet): [Fleet, FleetMember][] => {
    const member = fleet.members.value.items.get(keyOf(object));
    return member?.uid === object.uid ? [[fleet, member]] : [];
  });
  return found.find(([{ charted }]) => !charted.outline?.memory) ?? found[0];
}

/** Describes an object of which only a reference is at hand. It has a state and a link if it has a chart. */
export function resolveReference(
  context: ClusterContext,
  reference: ObjectName & { kind: string; uid: string },
): RelatedObject {
  const { kind, name, namespace } = reference;
  const found = findMember(context, reference);
  return found ? toRelatedObject(context, ...found) : { kind, name, namespace };
}

/** A chart or an owner reference may name another version of a kind than the one that is watched. */
export function isSameGroupKind(a: Kind, b: Kind): boolean {
  return a.kind === b.kind && groupOf(a) === groupOf(b);
}
