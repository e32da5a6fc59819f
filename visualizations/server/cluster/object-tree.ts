import { judgeHealth } from "../../../src/analysis/describe/explain.ts";
import type { DisplayedHealth } from "../../../src/analysis/describe/object-summary.ts";
import { childSelector } from "../../../src/kube/apply/ownership.ts";
import type { Query } from "../../../src/kube/client/client.ts";
import { groupOf, type Kind, keyOf, type ObjectName } from "../../../src/resource/object.ts";
import type { RelatedObject, TreeNode } from "../../protocol/relations.ts";
import type { WatchedObjects } from "../watch-query.ts";
import { type ClusterContext, findMember, isSameGroupKind, toRelatedObject } from "./context.ts";
import type { Fleet } from "./fleet.ts";
import type { TreeObject, TreeWatches } from "./tree-watches.ts";

const MOST_CHILDREN = 50;
const MOST_NODES = 300;
const MOST_OWNERS = 8;
const WORST_FIRST: readonly (DisplayedHealth | undefined)[] = [
  "unanswered",
  "stalled",
  "failing",
  "paused",
  "waiting",
  "working",
  "ready",
  undefined,
];

const POD: Kind = { apiVersion: "v1", kind: "Pod" };
/** The children that Kubernetes' own controllers make, by the group and kind of their owner. */
const WORKLOAD_CHILDREN: ReadonlyMap<string, Kind> = new Map([
  ["apps/Deployment", { apiVersion: "apps/v1", kind: "ReplicaSet" }],
  ["apps/ReplicaSet", POD],
  ["apps/StatefulSet", POD],
  ["apps/DaemonSet", POD],
  ["batch/CronJob", { apiVersion: "batch/v1", kind: "Job" }],
  ["batch/Job", POD],
]);

/** Builds an object's tree once, from what the watches have seen so far. */
export class TreeBuilder {
  readonly #context: ClusterContext;
  readonly #watches: TreeWatches;
  /** Owner references may form a cycle, so each object is placed once. */
  readonly #placed: Set<string> = new Set();
  readonly #indexes: Map<WatchedObjects<TreeObject>, Map<string, TreeObject[]>> = new Map();

  constructor(context: ClusterContext, watches: TreeWatches) {
    this.#context = context;
    this.#watches = watches;
  }

  /** `fleet` is the one in which the object is being looked at. */
  build(self: TreeObject, fleet: Fleet): TreeNode {
    const root: TreeNode = { ...this.#place(self, fleet), isSelf: true };
    // Breadth first, so that the limit cuts off the most distant objects.
    const pending: [TreeNode, TreeObject, Fleet | undefined][] = [[root, self, fleet]];
    for (const [node, object, own] of pending) {
      const children = this.#listChildren(object, own, node.problems).filter(({ uid }) => !this.#placed.has(uid));
      const room = Math.max(0, Math.min(MOST_CHILDREN, MOST_NODES - this.#placed.size));
      for (const child of this.#sortWorstFirst(children).slice(0, room)) {
        const [childFleet] = findMember(this.#context, child) ?? [];
        const childNode = this.#place(child, childFleet);
        node.children.push(childNode);
        pending.push([childNode, child, childFleet]);
      }
      node.omitted = children.length - node.children.length;
    }
    return this.#addOwners(root, self, MOST_OWNERS);
  }

  #place(object: TreeObject, fleet: Fleet | undefined): TreeNode {
    const { kind, name, namespace, uid, judged } = object;
    this.#placed.add(uid);
    const member = fleet?.members.value.items.get(keyOf(object));
    return toNode(
      fleet && member ? toRelatedObject(this.#context, fleet, member) : { kind: kind.kind, name, namespace, ...judged },
    );
  }

  #listChildren(owner: TreeObject, fleet: Fleet | undefined, problems: string[]): TreeObject[] {
    const read = (query: Query, ownerKey: string): TreeObject[] => {
      const watched = this.#watches.getOrStart(query);
      if ("message" in watched.access) problems.push(`${query.kind.kind}: ${watched.access.message}`);
      return this.#indexByOwner(watched).get(ownerKey) ?? [];
    };
    const { controller = "", owns = [] } = fleet?.charted.outline ?? {};
    const { namespace } = this.#context;
    const workload = WORKLOAD_CHILDREN.get(`${groupOf(owner.kind)}/${owner.kind.kind}`);
    const ownerKey = owner.namespace === undefined ? `*/${owner.name}` : keyOf(owner);
    return [
      ...owns.flatMap((kind) => read({ kind, namespace, selector: childSelector(controller) }, ownerKey)),
      ...(workload ? read({ kind: workload, namespace: owner.namespace }, owner.uid) : []),
    ];
  }

  /** Lists each object under its owner's UID, under its owner's key, and under that key with `*` for the namespace. */
  #indexByOwner(watched: WatchedObjects<TreeObject>): Map<string, TreeObject[]> {
    const known = this.#indexes.get(watched);
    if (known) return known;
    const index = new Map<string, TreeObject[]>();
    for (const object of watched.items.values()) {
      const { reference, marked } = object;
      for (const key of [reference?.uid, marked && keyOf(marked), marked && `*/${marked.name}`]) {
        if (key !== undefined && !index.get(key)?.push(object)) index.set(key, [object]);
      }
    }
    this.#indexes.set(watched, index);
    return index;
  }

  #sortWorstFirst(objects: readonly TreeObject[]): TreeObject[] {
    const ranked = objects.map((object) => {
      const found = findMember(this.#context, object);
      const health = found
        ? judgeHealth(found[1].summary, this.#context.getExplainOptions(found[0]))
        : object.judged.health;
      return { object, rank: WORST_FIRST.indexOf(health), label: `${object.kind.kind} ${keyOf(object)}` };
    });
    return ranked.sort((a, b) => a.rank - b.rank || (a.label < b.label ? -1 : 1)).map(({ object }) => object);
  }

  #addOwners(node: TreeNode, object: TreeObject, most: number): TreeNode {
    const named = most > 0 ? this.#nameOwner(object) : undefined;
    if (!named) return node;
    const { kind, name, namespace } = named;
    const unknown = (cause: string | undefined): TreeNode =>
      toNode({ kind: kind.kind, name, namespace, cause }, [node]);
    const only = this.#context.namespace;
    if (only && namespace && namespace !== only) return unknown(`Only the namespace ${only} is shown.`);

    const { access, items } = this.#watches.getOrStart(named);
    const [owner] = items.values();
    if (!owner) {
      return unknown("message" in access ? access.message : access.is === "live" ? "It does not exist." : undefined);
    }
    if (this.#placed.has(owner.uid)) return node;
    const ownerNode = { ...this.#place(owner, findMember(this.#context, owner)?.[0]), children: [node] };
    return this.#addOwners(ownerNode, owner, most - 1);
  }

  #nameOwner({ kind, reference, marked, namespace }: TreeObject): (ObjectName & { kind: Kind }) | undefined {
    const kinds = this.#context.listFleets().map(({ charted }) => charted);
    const locate = (ownerKind: Kind, name: ObjectName): ObjectName & { kind: Kind } => ({
      kind: ownerKind,
      name: name.name,
      namespace: ownerKind.location?.namespaced === false ? undefined : name.namespace,
    });
    if (reference) {
      // The version in a reference may no longer be served.
      const charted = kinds.find((other) => isSameGroupKind(other.kind, reference));
      const { apiVersion, kind: ownerKind, name } = reference;
      return locate(charted?.kind ?? { apiVersion, kind: ownerKind }, { name, namespace });
    }
    const owning = kinds.find(
      ({ outline }) =>
        outline?.controller === marked?.controller && outline?.owns.some((one) => isSameGroupKind(one, kind)),
    );
    return marked && owning && locate(owning.kind, marked);
  }
}

function toNode(object: RelatedObject, children: TreeNode[] = []): TreeNode {
  return { ...object, children, omitted: 0, problems: [] };
}
