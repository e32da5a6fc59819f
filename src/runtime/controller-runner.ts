import { merge, Subscription } from "rxjs";
import type { CompiledController } from "../core/controller.ts";
import { buildOutline } from "../core/outline/outline.ts";
import { indexOutline, type OutlineTree } from "../core/outline/tree.ts";
import { statusOf } from "../core/step/observe.ts";
import type { CacheReader } from "../kube/cache/cache.ts";
import { whenSynced } from "../kube/cache/caching-client.ts";
import { orAbort } from "../kube/time.ts";
import type { Change } from "../resource/kube.ts";
import { type KubeObject, keyOf } from "../resource/object.ts";
import { Actor } from "./actor/actor.ts";
import { RepeatCounter } from "./actor/repeat-counter.ts";
import { buildPrimaryCacheSpec } from "./actor/selection.ts";
import type { RuntimeContext } from "./context.ts";
import type { ControllerContext } from "./controller-context.ts";
import { CrossNamespaceChildren } from "./dependents/cross-namespace-children.ts";
import { DependentCaches } from "./dependents/dependent-caches.ts";
import { openCache } from "./dependents/open-cache.ts";
import { Outbox } from "./messages/outbox.ts";
import type { ControllerGauges, QueueName } from "./observability/metrics.ts";
import type { GaugeSource } from "./observability/object-gauges.ts";
import type { Permits } from "./permits/permits.ts";
import { type Priority, PriorityWorkQueue } from "./priority-work-queue.ts";
import { CrdPreflight } from "./status/crd-preflight.ts";

const CONCURRENT_RECONCILES = 16;
const CONCURRENT_TASKS = 16;

/** Runs one controller: keeps its caches, has one actor for each of its objects, and wakes that when the object changes. */
export class ControllerRunner {
  readonly controller: CompiledController;
  readonly #runtime: RuntimeContext;
  readonly #permits: Permits | undefined;
  readonly #lifetime: Subscription = new Subscription();
  /** By namespace and name. The cache reports a new UID as a deletion and a creation, so no actor ever serves two objects. */
  readonly #actors: Map<string, Actor> = new Map();
  /** By namespace and name, the stopped actors whose tasks have yet to settle. */
  readonly #stoppingActors: Map<string, Promise<void>> = new Map();
  /** Built when the metrics are first read. */
  #outline: OutlineTree | undefined;
  /** Set once the actors have been started. */
  #context: ControllerContext | undefined;

  constructor(controller: CompiledController, runtime: RuntimeContext, permits: Permits | undefined) {
    this.#permits = permits;
    this.controller = controller;
    this.#runtime = { ...runtime, log: runtime.log.child({ controller: controller.name }) };
  }

  /**
   * Opens the caches and waits until they have synced. Rejects if shutdown comes first.
   * Resolves to a function that starts the actors, and returns the cache of their objects.
   */
  async sync(): Promise<() => CacheReader> {
    const controller = this.controller;
    const runtime = this.#runtime;
    const { stopping, client } = runtime;

    const primaries = openCache(client, buildPrimaryCacheSpec(controller, runtime), this.#lifetime, (change) =>
      this.#objectChanged(change),
    );
    // The server can tell the scope of a kind that is defined elsewhere only once that kind exists.
    if (!controller.resource.location) await orAbort(whenSynced(primaries), stopping);
    const { namespaced } = await client.uncached.locate(controller.resource);
    const dependents = new DependentCaches(
      controller,
      { primaries, namespaced },
      runtime,
      this.#lifetime,
      (key, change) => this.#actors.get(key)?.selfWrites.receive(change),
    );
    const outbox = controller.options.sends?.length
      ? new Outbox(runtime, controller, primaries, this.#lifetime)
      : undefined;
    const caches = [primaries, ...dependents.owned, ...dependents.watched, ...(outbox?.caches ?? [])];
    const listings = merge(...caches.map((cache) => cache.listings));
    this.#lifetime.add(listings.subscribe(() => this.#context && this.#serveListed(this.#context)));
    await orAbort(Promise.all([...caches, ...(this.#permits?.caches ?? [])].map(whenSynced)), stopping);

    return () => {
      this.#startActors(primaries, dependents, outbox);
      outbox?.start();
      this.#permits?.start();
      return primaries;
    };
  }

  /** A standby has no actors and so reports no objects. A sum over all processes thus counts each object once. */
  readGauges(): ControllerGauges {
    const { name, resource } = this.controller;
    const { reconcileQueue: reconciles, taskQueue: tasks } = this.#context ?? {};
    const outline = (this.#outline ??= indexOutline(buildOutline(this.controller)));
    const objects = [...this.#actors.values()].flatMap((actor) => actor.listActiveStates(outline));
    return { controller: name, kind: resource.kind, objects, reconciles, tasks };
  }

  listServed(): GaugeSource[] {
    return [...this.#actors.values()].filter((actor) => actor.isServed);
  }

  get isWorking(): boolean {
    return [...this.#actors.values()].some((actor) => actor.isWorking);
  }

  /** Aborts the tasks that still run, and resolves once they have settled. */
  async stop(reason: string): Promise<void> {
    this.#lifetime.unsubscribe();
    const stopping = [...this.#actors.values()].map((actor) => actor.stop(reason));
    await Promise.all([...stopping, ...this.#stoppingActors.values()]);
  }

  #startActors(primaries: CacheReader, dependents: DependentCaches, outbox: Outbox | undefined): void {
    const controller = this.controller;
    const runtime = this.#runtime;
    const { environment, metrics, log } = runtime;
    const createQueue = (limit: number, name: QueueName): PriorityWorkQueue =>
      new PriorityWorkQueue(limit, environment.clock, metrics?.createQueueMeter(controller.name, name));
    this.#context = {
      ...runtime,
      controller,
      primaries,
      dependents,
      preflight: new CrdPreflight(runtime, controller, primaries),
      crossNamespace: new CrossNamespaceChildren({ ...runtime, controller, primaries, dependents }),
      outbox,
      permits: this.#permits,
      repeats: new RepeatCounter(environment.clock),
      reconcileQueue: createQueue(CONCURRENT_RECONCILES, "reconciles"),
      taskQueue: createQueue(controller.options.concurrency ?? CONCURRENT_TASKS, "tasks"),
    };
    const objects = this.#serveListed(this.#context);
    log.info({ objects }, `Watching ${controller.resource.kind}.`);
  }

  /** Whether every cache has listed the namespace. Until then its objects are not served, while those of others are. */
  #isListed({ primaries, dependents }: ControllerContext, namespace: string | undefined): boolean {
    return [primaries, ...dependents.owned, ...dependents.watched].every((cache) => cache.hasListed(namespace));
  }

  /** Gives an actor to each object that lacks one. Returns how many objects there are. */
  #serveListed(context: ControllerContext): number {
    const objects = context.primaries.objects.list();
    for (const object of objects) {
      const actor = this.#actors.get(keyOf(object.metadata));
      // An actor that is running already may depend on objects in the namespace that has just been listed.
      if (actor) actor.recheckDependents();
      else this.#serve(context, object, looksUpToDate(this.controller, object) ? "recheck" : "change");
    }
    const { namespaces } = context.scope;
    context.crossNamespace.sweep(
      (namespace) => (namespaces?.includes(namespace ?? "") ?? true) && this.#isListed(context, namespace),
    );
    return objects.length;
  }

  #objectChanged({ current, object }: Change<KubeObject>): void {
    const context = this.#context;
    if (!context) return;
    if (current) return this.#serve(context, current, "change");
    const { metadata } = object;
    const key = keyOf(metadata);
    const stopped = this.#actors.get(key)?.stop("The resource is gone.") ?? Promise.resolve();
    this.#actors.delete(key);
    this.#stoppingActors.set(key, stopped);
    void stopped.then(() => {
      if (this.#stoppingActors.get(key) === stopped) this.#stoppingActors.delete(key);
      return context.crossNamespace.ownerGone(metadata);
    });
  }

  #serve(context: ControllerContext, object: KubeObject, priority: Priority): void {
    const key = keyOf(object.metadata);
    let actor = this.#actors.get(key);
    if (!actor && !this.#isListed(context, object.metadata.namespace)) return;
    actor ??= new Actor(context, object, this.#stoppingActors.get(key));
    this.#actors.set(key, actor);
    const orphaning = object.metadata.deletionTimestamp && context.crossNamespace.ownerDeleting(object);
    if (orphaning) actor.tasks.blockUntil(orphaning);
    actor.update(object, priority);
  }
}

/** This is a guess, and only decides which objects are served first after a start. */
function looksUpToDate({ durable }: CompiledController, object: KubeObject): boolean {
  const { observedGeneration, machine, command, mailbox } = statusOf(object);
  const { generation, deletionTimestamp } = object.metadata;
  if (deletionTimestamp || command || mailbox) return false;
  return !durable || (machine !== undefined && (observedGeneration ?? generation) === generation);
}
