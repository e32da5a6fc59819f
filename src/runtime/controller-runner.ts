import { merge, Subscription } from "rxjs";
import type { CompiledController } from "../core/controller.ts";
import { statusOf } from "../core/step/observe.ts";
import { type OutlineTree, indexOutline } from "../core/outline/tree.ts";
import { buildOutline } from "../core/outline/outline.ts";
import type { CacheReader } from "../kube/cache/cache.ts";
import { whenSynced } from "../kube/cache/caching-client.ts";
import { orAbort } from "../kube/time.ts";
import type { Change } from "../resource/kube.ts";
import { type KubeObject, keyOf } from "../resource/object.ts";
import { Actor } from "./actor/actor.ts";
import { DependentCaches, openCache } from "./dependents/dependent-caches.ts";
import type { ControllerGauges, QueueName } from "./observability/metrics.ts";
import { CrossNamespaceChildren } from "./dependents/cross-namespace-children.ts";
import { RepeatCounter } from "./actor/repeat-counter.ts";
import { CrdPreflight } from "./status/crd-preflight.ts";
import { buildPrimaryCacheSpec } from "./actor/selection.ts";
import type { RuntimeContext, ControllerContext } from "./context.ts";
import { type Priority, PriorityWorkQueue } from "./priority-work-queue.ts";

const CONCURRENT_PASSES = 16;
const CONCURRENT_TASKS = 16;

/** Runs one controller: keeps its caches, and one actor for each of its objects. */
export class ControllerRunner {
  readonly #controller: CompiledController;
  readonly #services: RuntimeContext;
  readonly #lifetime: Subscription = new Subscription();
  /** By name. The cache reports a new UID as a deletion and a creation, so no actor ever serves two objects. */
  readonly #actors: Map<string, Actor> = new Map();
  /** By name, the stopped actors whose tasks have yet to settle. */
  readonly #leaving: Map<string, Promise<void>> = new Map();
  /** Made when the metrics are first read. */
  #tree: OutlineTree | undefined;
  /** Set once the caches have synced. */
  #stage: ControllerContext | undefined;

  constructor(controller: CompiledController, services: RuntimeContext) {
    // Its room may turn `durable` off, which must not outlast this runtime.
    this.#controller = controller.options.checkpoint === "auto" ? { ...controller } : controller;
    this.#services = { ...services, log: services.log.child({ controller: controller.name }) };
  }

  /**
   * Resolves once every cache has synced, to the function that sets the actors going and returns the cache of their objects.
   * Rejects if shutdown comes first.
   */
  async sync(): Promise<() => CacheReader> {
    const controller = this.#controller;
    const services = this.#services;
    const { stopping, client: store } = services;

    const primaries = openCache(services, buildPrimaryCacheSpec(controller, services), this.#lifetime, (change) =>
      this.#changed(change),
    );
    // The scope of a kind that is defined elsewhere can be asked for only once that kind exists.
    if (!controller.resource.location) await orAbort(whenSynced(primaries), stopping);
    const { namespaced } = await store.uncached.locate(controller.resource);
    const dependents = new DependentCaches(
      controller,
      { primaries, namespaced },
      services,
      this.#lifetime,
      (key, news) => this.#actors.get(key)?.inbox.receive(news),
    );
    const caches = [primaries, ...dependents.owned, ...dependents.watched];
    const listings = merge(...caches.map((cache) => cache.listings));
    this.#lifetime.add(listings.subscribe(() => this.#stage && this.#serveListed(this.#stage)));
    await orAbort(Promise.all(caches.map(whenSynced)), stopping);

    return () => {
      this.#begin(primaries, dependents);
      return primaries;
    };
  }

  /** Empty on a standby, so that sums over processes count each object once. */
  census(): ControllerGauges {
    const { name, resource } = this.#controller;
    const { reconcileQueue: passes, taskQueue: tasks } = this.#stage ?? {};
    const tree = (this.#tree ??= indexOutline(buildOutline(this.#controller)));
    const objects = [...this.#actors.values()].flatMap((actor) => actor.whereabouts(tree));
    return { controller: name, kind: resource.kind, objects, passes, tasks };
  }

  get isWorking(): boolean {
    return [...this.#actors.values()].some((actor) => actor.isWorking);
  }

  /** Aborts what still runs, and resolves once that has settled. */
  async stop(reason: string): Promise<void> {
    this.#lifetime.unsubscribe();
    const stopping = [...this.#actors.values()].map((actor) => actor.stop(reason));
    await Promise.all([...stopping, ...this.#leaving.values()]);
  }

  #begin(primaries: CacheReader, dependents: DependentCaches): void {
    const controller = this.#controller;
    const services = this.#services;
    const { environment, metrics, log } = services;
    const slots = (limit: number, queue: QueueName): PriorityWorkQueue =>
      new PriorityWorkQueue(limit, environment.clock, metrics?.createQueueMeter(controller.name, queue));
    const stage: ControllerContext = {
      ...services,
      controller,
      primaries,
      dependents,
      preflight: new CrdPreflight(controller, primaries, services),
      crossNamespace: new CrossNamespaceChildren({ ...services, controller, primaries, dependents }),
      repeats: new RepeatCounter(environment.clock),
      reconcileQueue: slots(CONCURRENT_PASSES, "passes"),
      taskQueue: slots(controller.options.concurrency ?? CONCURRENT_TASKS, "tasks"),
    };
    this.#stage = stage;
    const objects = this.#serveListed(stage);
    log.info({ objects }, `Watching ${controller.resource.kind}.`);
  }

  /** Whether all the caches know a namespace. Until then its objects are not served, and the others are. */
  #isListed({ primaries, dependents }: ControllerContext, namespace: string | undefined): boolean {
    return [primaries, ...dependents.owned, ...dependents.watched].every((cache) => cache.hasListed(namespace));
  }

  /** Gives an actor to each object that lacks one. Returns how many objects there are. */
  #serveListed(stage: ControllerContext): number {
    const objects = stage.primaries.objects.list();
    for (const object of objects) {
      const actor = this.#actors.get(keyOf(object.metadata));
      // It may depend on objects in the namespace that has just been listed.
      if (actor) actor.suspectDependents();
      else this.#serve(stage, object, looksSettled(this.#controller, object) ? "recheck" : "change");
    }
    const { namespaces } = stage.scope;
    stage.crossNamespace.sweep(
      (namespace) => (namespaces?.includes(namespace ?? "") ?? true) && this.#isListed(stage, namespace),
    );
    return objects.length;
  }

  #changed({ current, object }: Change<KubeObject>): void {
    const stage = this.#stage;
    if (!stage) return;
    if (current) return this.#serve(stage, current, "change");
    const { metadata } = object;
    const key = keyOf(metadata);
    const leaving = this.#actors.get(key)?.stop("The resource is gone.") ?? Promise.resolve();
    this.#actors.delete(key);
    this.#leaving.set(key, leaving);
    void leaving.then(() => {
      if (this.#leaving.get(key) === leaving) this.#leaving.delete(key);
      return stage.crossNamespace.ownerGone(metadata);
    });
  }

  #serve(stage: ControllerContext, object: KubeObject, lane: Priority): void {
    const key = keyOf(object.metadata);
    let actor = this.#actors.get(key);
    if (!actor && !this.#isListed(stage, object.metadata.namespace)) return;
    actor ??= new Actor(stage, object, this.#leaving.get(key));
    this.#actors.set(key, actor);
    const disowning = object.metadata.deletionTimestamp && stage.crossNamespace.ownerDeleting(object);
    if (disowning) actor.waitFor(disowning);
    actor.update(object, lane);
  }
}

/** A guess that only decides what is served first after a start. */
function looksSettled({ durable }: CompiledController, object: KubeObject): boolean {
  const { observedGeneration, machine, command } = statusOf(object);
  const { generation, deletionTimestamp } = object.metadata;
  if (deletionTimestamp || command) return false;
  return !durable || (machine !== undefined && (observedGeneration ?? generation) === generation);
}
