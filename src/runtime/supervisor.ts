import { Subscription } from "rxjs";
import type { Compiled } from "../core/controller.ts";
import { observe, statusOf } from "../core/observe.ts";
import type { Cached, CacheSpec } from "../kube/cache.ts";
import { whenSynced } from "../kube/store.ts";
import { orAbort } from "../kube/time.ts";
import type { Change } from "../resource/kube.ts";
import { type KubeObject, keyOf } from "../resource/object.ts";
import { allOf } from "../resource/selector.ts";
import { Actor } from "./actor.ts";
import { cacheSpecOf } from "./cache-spec.ts";
import { DependentCaches, follow } from "./dependents.ts";
import type { Census, Queue } from "./metrics.ts";
import { disown, removeOrphansOf, sweepOrphans } from "./orphans.ts";
import { Room } from "./room.ts";
import { type Scope, sharesOf } from "./scope.ts";
import type { Services, Stage } from "./services.ts";
import { type Lane, Slots } from "./slots.ts";

const CONCURRENT_PASSES = 16;
const CONCURRENT_TASKS = 16;

/** Runs one controller: keeps its caches, and one actor for each of its objects. */
export class Supervisor {
  readonly #controller: Compiled;
  readonly #services: Services;
  readonly #lifetime: Subscription = new Subscription();
  /** By name. The cache reports a new UID as a deletion and a creation, so no actor ever serves two objects. */
  readonly #actors: Map<string, Actor> = new Map();
  /** By name, the stopped actors whose tasks have yet to settle. */
  readonly #leaving: Map<string, Promise<void>> = new Map();
  /** The UIDs of objects whose deletion spares their children. The finalizer that says so is gone before they are. */
  readonly #orphaning: Set<string> = new Set();
  /** Set once the caches have synced. */
  #stage: Stage | undefined;

  constructor(controller: Compiled, services: Services) {
    // Its room may turn `durable` off, which must not outlast this runtime.
    this.#controller = controller.options.checkpoint === "auto" ? { ...controller } : controller;
    this.#services = { ...services, log: services.log.child({ controller: controller.name }) };
  }

  /** Resolves once every cache has synced, to the function that sets the actors going. Rejects if shutdown comes first. */
  async sync(): Promise<() => void> {
    const controller = this.#controller;
    const services = this.#services;
    const { stopping, store } = services;

    const primaries = follow(services, primarySpec(controller, services), this.#lifetime, (change) =>
      this.#changed(change),
    );
    // The scope of a kind that is defined elsewhere can be asked for only once that kind exists.
    if (!controller.resource.location) await orAbort(whenSynced(primaries), stopping);
    const { namespaced } = await store.client.locate(controller.resource);
    const dependents = new DependentCaches(
      controller,
      { primaries, namespaced },
      services,
      this.#lifetime,
      (key, news) => this.#actors.get(key)?.inbox.receive(news),
    );
    await orAbort(Promise.all([primaries, ...dependents.owned, ...dependents.watched].map(whenSynced)), stopping);

    return () => this.#begin(primaries, dependents);
  }

  /** Empty on a standby, so that sums over processes count each object once. */
  census(): Census {
    const { name, resource } = this.#controller;
    const { passes, tasks } = this.#stage ?? {};
    const objects = [...this.#actors.values()].flatMap((actor) => actor.whereabouts());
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

  #begin(primaries: Cached, dependents: DependentCaches): void {
    const controller = this.#controller;
    const services = this.#services;
    const { environment, metrics, log } = services;
    const slots = (limit: number, queue: Queue): Slots =>
      new Slots(limit, environment.clock, metrics?.meterOf(controller.name, queue));
    const stage: Stage = {
      ...services,
      controller,
      primaries,
      dependents,
      room: new Room(controller, primaries, services),
      passes: slots(CONCURRENT_PASSES, "passes"),
      tasks: slots(controller.options.concurrency ?? CONCURRENT_TASKS, "tasks"),
    };
    this.#stage = stage;
    const objects = primaries.objects.list();
    for (const object of objects) this.#serve(stage, object, looksSettled(controller, object) ? "recheck" : "change");
    log.info({ objects: objects.length }, `Watching ${controller.resource.kind}.`);
    void sweepOrphans(stage);
  }

  #changed({ current, object }: Change<KubeObject>): void {
    const stage = this.#stage;
    if (!stage) return;
    if (current) return this.#serve(stage, current, "change");
    const { metadata } = object;
    const key = keyOf(metadata);
    const orphaning = this.#orphaning.delete(metadata.uid);
    const leaving = this.#actors.get(key)?.stop("The resource is gone.") ?? Promise.resolve();
    this.#actors.delete(key);
    this.#leaving.set(key, leaving);
    void leaving.then(() => {
      if (this.#leaving.get(key) === leaving) this.#leaving.delete(key);
      return orphaning ? disown(stage, metadata) : removeOrphansOf(stage, metadata);
    });
  }

  #serve(stage: Stage, object: KubeObject, lane: Lane): void {
    const { uid, finalizers, deletionTimestamp } = object.metadata;
    const key = keyOf(object.metadata);
    const actor = this.#actors.get(key) ?? new Actor(stage, object, this.#leaving.get(key));
    this.#actors.set(key, actor);
    if (deletionTimestamp && finalizers?.includes("orphan") && !this.#orphaning.has(uid)) {
      this.#orphaning.add(uid);
      // As the garbage collector does for the other children. The machine's clean-up would still take these for its own.
      actor.waitFor(disown(stage, object.metadata));
    }
    actor.update(object, lane);
  }
}

function primarySpec(controller: Compiled, { notices, scope }: Services): CacheSpec & Pick<Scope, "namespaces"> {
  const { resource, options, chart, finalizer } = controller;
  const { trim, ...spec } = cacheSpecOf(resource, { metadataOnly: options.metadataOnly, trim: options.trim }, notices);
  // An object may stop matching while no controller runs. If it has our finalizer it must still be found,
  // so a controller with clean-up applies its selector itself.
  const narrowsItself = options.filter !== undefined || (options.selector !== undefined && chart.handlesDeletion);
  const matters = (object: KubeObject): boolean =>
    object.metadata.finalizers?.includes(finalizer) === true || observe(controller, object).matches;
  return {
    ...spec,
    namespaces: scope.namespaces,
    selector: allOf(scope.selector, chart.handlesDeletion ? undefined : options.selector),
    share: sharesOf(scope.shard).resource,
    filter: narrowsItself ? matters : undefined,
    trim: trim && ((object) => Object.assign({}, trim(object), { status: statusOf(object) })),
  };
}

/** A guess that only decides what is served first after a start. */
function looksSettled({ durable }: Compiled, object: KubeObject): boolean {
  const { observedGeneration, machine, command } = statusOf(object);
  const { generation, deletionTimestamp } = object.metadata;
  if (deletionTimestamp || command) return false;
  return !durable || (machine !== undefined && (observedGeneration ?? generation) === generation);
}
