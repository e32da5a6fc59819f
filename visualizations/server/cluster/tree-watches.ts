import { type Observable, skip, Subject, Subscription } from "rxjs";
import { CONTROLLER_LABEL, findControllerRef, findNamedOwner } from "../../../src/kube/apply/ownership.ts";
import type { Client, Query } from "../../../src/kube/client/client.ts";
import { groupOf, type Kind, type KubeObject, type ObjectName } from "../../../src/resource/object.ts";
import type { RelatedObject } from "../../protocol/relations.ts";
import { type WatchedObjects, watchQuery } from "../watch-query.ts";
import { judgeUncharted } from "./uncharted-health.ts";

/** What is kept of an object to place it in a tree. */
export interface TreeObject extends ObjectName {
  kind: Kind;
  uid: string;
  /** Its owner by an owner reference. */
  reference: (Kind & { name: string; uid: string }) | undefined;
  /** Its owner by the label and annotation of a child. A cluster-scoped owner is given the child's namespace. */
  marked: (ObjectName & { controller: string }) | undefined;
  /** How it is doing by the rules for a kind with no chart. */
  judged: Pick<RelatedObject, "health" | "state" | "cause">;
}

export function toTreeObject(object: KubeObject): TreeObject {
  const { apiVersion, kind, metadata } = object;
  const { name, namespace, uid, labels, ownerReferences } = metadata;
  const [controller, named] = [labels?.[CONTROLLER_LABEL], findNamedOwner(object, true)];
  return {
    kind: { apiVersion, kind },
    name,
    namespace,
    uid,
    reference: findControllerRef(object) ?? ownerReferences?.[0],
    marked: controller && named ? { ...named, controller } : undefined,
    judged: judgeUncharted(object),
  };
}

/** The watches of one tree. Only its objects show which are needed, so each starts when it is first read. */
export class TreeWatches {
  readonly #client: Client;
  readonly #changes: Subject<void> = new Subject();
  readonly #watched: Map<string, WatchedObjects<TreeObject>> = new Map();
  readonly #lifetime: Subscription = new Subscription();
  readonly changes: Observable<void> = this.#changes;

  constructor(client: Client) {
    this.#client = client;
  }

  getOrStart(query: Query): WatchedObjects<TreeObject> {
    const { kind, namespace, name, selector } = query;
    const key = JSON.stringify([groupOf(kind), kind.kind, namespace, name, selector]);
    const known = this.#watched.get(key);
    if (known) return known;
    const loading: WatchedObjects<TreeObject> = { access: { is: "loading" }, items: new Map() };
    this.#watched.set(key, loading);
    // The first value comes at once, and would start to build a tree in the middle of building one.
    const updates = watchQuery(this.#client, query, toTreeObject).pipe(skip(1));
    this.#lifetime.add(
      updates.subscribe((objects) => {
        this.#watched.set(key, objects);
        this.#changes.next();
      }),
    );
    return loading;
  }

  isLoading(): boolean {
    return [...this.#watched.values()].some(({ access }) => access.is === "loading");
  }

  close(): void {
    this.#lifetime.unsubscribe();
  }
}
