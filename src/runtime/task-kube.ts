import type { CacheSpec } from "../kube/cache.ts";
import { Children, type Parent } from "../kube/children.ts";
import type { Query } from "../kube/client.ts";
import { orAbort } from "../kube/time.ts";
import { Unowned } from "../kube/unowned.ts";
import type { Kube, ListOptions } from "../resource/kube.ts";
import { type Draft, type Kind, type KubeObject, nameIn, type UnknownObject } from "../resource/object.ts";
import { selectorText } from "../resource/selector.ts";
import { readable } from "./cache-spec.ts";
import type { Stage } from "./services.ts";

export interface Caller extends Parent {
  resource: KubeObject;
  /** Resolves once the cache has synced. */
  watch(spec: CacheSpec): Promise<void>;
}

/** The `kube` of one attempt of a task. What it returns is the task's own to change. */
export function createKube({ store, accounts, recorder }: Stage, caller: Caller): Kube {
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

  return {
    async get(kind, name, namespace) {
      const found = await store.get(kind, await children.place(kind, name, namespace), signal);
      return found && copyOf(kind, found);
    },
    async list(kind, options = {}) {
      return (await store.list(await queryOf(kind, options), signal)).map((object) => copyOf(kind, object));
    },
    async apply(kind, draft, options = {}) {
      return copyOf(kind, await children.apply(kind, draft as Draft<UnknownObject>, options));
    },
    async create(kind, draft) {
      return copyOf(kind, await children.create(kind, draft as Draft<UnknownObject>));
    },
    async patch(kind, name, body, namespace) {
      const place = await children.place(kind, name, namespace);
      return copyOf(kind, await children.write(kind, place, { method: "PATCH", patch: "merge", body }));
    },
    async delete(kind, name, namespace) {
      return children.delete(kind, await children.place(kind, name, namespace));
    },
    async prune(kind, { keep }) {
      const names = [...(typeof keep === "string" ? [keep] : keep)].map(nameIn);
      await children.prune(
        kind,
        await Promise.all(names.map(({ name, namespace }) => children.place(kind, name, namespace))),
      );
    },
    async watch(kind, { name, metadataOnly, ...options } = {}) {
      await orAbort(caller.watch({ ...(await queryOf(kind, options)), name, metadataOnly }), signal);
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
