import type { CacheSpec } from "../kube/cache.ts";
import { Children, type Parent } from "../kube/children.ts";
import type { Query } from "../kube/client.ts";
import { isOurs } from "../kube/ownership.ts";
import { orAbort } from "../kube/time.ts";
import { Unowned } from "../kube/unowned.ts";
import type { Change, Kube, ListOptions, WatchOptions } from "../resource/kube.ts";
import { type Draft, type Kind, type KubeObject, nameIn, sameKind, type UnknownObject } from "../resource/object.ts";
import { selectorText } from "../resource/selector.ts";
import { cacheSpecOf, guarded, readable } from "./cache-spec.ts";
import type { Stage } from "./services.ts";

export interface Caller extends Parent {
  resource: KubeObject;
  /** Resolves once the cache has synced. */
  watch(spec: CacheSpec, wakes: (change: Change<KubeObject>) => boolean): Promise<void>;
}

/** The `kube` of one attempt of a task. What it returns is the task's own to change. */
export function createKube({ store, accounts, recorder, notices, controller }: Stage, caller: Caller): Kube {
  const { signal } = caller;
  const children = new Children(store, caller);
  const unowned = new Unowned(store, children, caller);
  const copyOf = <T extends KubeObject>(kind: Kind<T>, object: KubeObject): T =>
    readable(kind, Object.isFrozen(object) ? structuredClone(object) : object);
  const queryOf = async (kind: Kind, { namespace, selector }: ListOptions): Promise<Query> => {
    selectorText(selector);
    const place = await children.place(kind, "", namespace);
    return { kind, selector, namespace: place.namespace === "*" ? undefined : place.namespace };
  };
  const checkDeclared = (kind: Kind): void => {
    if (caller.cacheOf(kind) || controller.options.rights?.some(({ resource }) => sameKind(resource, kind))) return;
    notices.advise(
      `The controller ${controller.name} makes a ${kind.kind}, which is not in its owns. An edit of that child wakes nothing, and kubactor manifests grants no right to it. Add it to owns, or else to rights.`,
    );
  };

  return {
    async get(kind, name, namespace) {
      const found = await store.get(kind, await children.place(kind, name, namespace), signal);
      return found && copyOf(kind, found);
    },
    async list(kind, options = {}) {
      return (await store.list(await queryOf(kind, options), signal)).map((object) => copyOf(kind, object));
    },
    async apply(kind, draft, options = {}) {
      checkDeclared(kind);
      return copyOf(kind, await children.apply(kind, draft as Draft<UnknownObject>, options));
    },
    isOurs: async (object) => isOurs(object, caller),
    async create(kind, draft) {
      checkDeclared(kind);
      return copyOf(kind, await children.create(kind, draft as Draft<UnknownObject>));
    },
    async patch(kind, name, body, namespace) {
      const place = await children.place(kind, name, namespace);
      return copyOf(kind, await children.write(kind, place, { method: "PATCH", patch: "merge", body }));
    },
    async delete(kind, name, namespace, options) {
      return children.delete(kind, await children.place(kind, name, namespace), options?.foreground);
    },
    async prune(kind, { keep }) {
      const names = [...(typeof keep === "string" ? [keep] : keep)].map(nameIn);
      await children.prune(
        kind,
        await Promise.all(names.map(({ name, namespace }) => children.place(kind, name, namespace))),
      );
    },
    async watch(kind, given = {}) {
      const { name, concerns = () => true, ...options } = given as WatchOptions<KubeObject>;
      const spec = { ...cacheSpecOf(kind, options, notices), ...(await queryOf(kind, options)), name };
      const wakes = (change: Change<KubeObject>): boolean =>
        guarded(notices, "concerns", change.object, () => concerns(change), true);
      await orAbort(caller.watch({ ...spec, given: { filter: options.filter, trim: options.trim } }, wakes), signal);
    },
    unowned: {
      apply: async (kind, draft) => copyOf(kind, await unowned.apply(kind, draft as Draft<UnknownObject>)),
      create: async (kind, draft) => copyOf(kind, await unowned.create(kind, draft as Draft<UnknownObject>)),
      delete: async (kind, name, namespace) => unowned.delete(kind, await children.place(kind, name, namespace)),
    },
    async as(serviceAccount) {
      const account = { name: serviceAccount, namespace: caller.metadata.namespace };
      await accounts.admit(account, signal);
      return {
        read: async (kind, name) =>
          copyOf(kind, await accounts.read(account, kind, await children.place(kind, name), signal)),
      };
    },
    event(event) {
      recorder.record(caller.controller, caller.resource, event);
    },
  };
}
