import { Children, type Parent } from "../../kube/apply/children.ts";
import type { Query } from "../../kube/client/client.ts";
import { ObjectWriter } from "../../kube/apply/object-writer.ts";
import { isOurs } from "../../kube/apply/ownership.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import { orAbort } from "../../kube/time.ts";
import { Unowned } from "../../kube/apply/unowned.ts";
import type { Change, Kube, ListOptions, WatchOptions } from "../../resource/kube.ts";
import {
  type Draft,
  type Kind,
  type KubeObject,
  toObjectName,
  requireWhole,
  sameKind,
  type UnknownObject,
} from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import { selectorText } from "../../resource/selector.ts";
import { toCacheSpec, callSafely, withParsedSpec } from "../dependents/cache-spec.ts";
import type { ControllerContext } from "../context.ts";
import type { WatchCall } from "./task-watches.ts";

export interface Caller extends Parent {
  resource: KubeObject;
  /** Is told of each Secret that the task reads or writes. */
  secrets: Redactor;
  /** Resolves once the cache has synced. */
  watch(call: Pick<WatchCall, "spec" | "concerns" | "wakes">): Promise<void>;
}

/** The `kube` of one attempt of a task. What it returns is the task's own to change. */
export function createKube(
  { client: store, accounts, recorder, dedupLog: notices, controller }: ControllerContext,
  caller: Caller,
): Kube {
  const { signal } = caller;
  const writer = new ObjectWriter(store, caller);
  const children = new Children(store, writer, caller);
  const unowned = new Unowned(store, writer, caller);
  const noteSecret = (kind: Kind, content: unknown): Draft<UnknownObject> => {
    if (isSecret(kind)) caller.secrets.addSecret(content);
    return content as Draft<UnknownObject>;
  };
  const copyOf = <T extends KubeObject>(kind: Kind<T>, object: KubeObject): T => {
    noteSecret(kind, object);
    return withParsedSpec(kind, Object.isFrozen(object) ? structuredClone(object) : object);
  };
  const queryOf = async (kind: Kind, { namespace, selector }: ListOptions): Promise<Query> => {
    selectorText(selector);
    const place = await writer.place(kind, "", namespace);
    return { kind, selector, namespace: place.namespace === "*" ? undefined : place.namespace };
  };
  const checkDeclared = (kind: Kind): void => {
    if (caller.cacheOf(kind) || controller.options.rights?.some(({ resource }) => sameKind(resource, kind))) return;
    notices.warnOnce(
      `The controller ${controller.name} makes a ${kind.kind}, which is not in its owns. An edit of that child wakes nothing, and kubactor manifests grants no right to it. Add it to owns, or else to rights.`,
    );
  };

  return {
    async get(kind, name, namespace) {
      const found = await store.get(kind, await writer.place(kind, name, namespace), signal);
      return found && copyOf(kind, requireWhole(found));
    },
    async list(kind, options = {}) {
      return (await store.list(await queryOf(kind, options), signal)).map((object) => copyOf(kind, object));
    },
    async apply(kind, draft, options = {}) {
      checkDeclared(kind);
      return copyOf(kind, await children.apply(kind, noteSecret(kind, draft), options));
    },
    isOurs: async (object) => isOurs(object, caller),
    async create(kind, draft) {
      checkDeclared(kind);
      return copyOf(kind, await children.create(kind, noteSecret(kind, draft)));
    },
    async patch(kind, name, body, namespace) {
      const place = await writer.place(kind, name, namespace);
      return copyOf(kind, await writer.patch(kind, place, noteSecret(kind, body)));
    },
    async delete(kind, name, namespace, options) {
      return children.delete(kind, await writer.place(kind, name, namespace), options?.foreground);
    },
    async prune(kind, { keep }) {
      const names = [...(typeof keep === "string" ? [keep] : keep)].map(toObjectName);
      await children.prune(
        kind,
        await Promise.all(names.map(({ name, namespace }) => writer.place(kind, name, namespace))),
      );
    },
    async watch(kind, given = {}) {
      const { name, concerns, ...options } = given as WatchOptions<KubeObject>;
      const spec = { ...toCacheSpec(kind, options, notices), ...(await queryOf(kind, options)), name };
      const wakes = (change: Change<KubeObject>): boolean =>
        callSafely(notices, "concerns", change.object, () => (concerns ? concerns(change) : true), true);
      const functions = { filter: options.filter, trim: options.trim };
      await orAbort(caller.watch({ spec: { ...spec, given: functions }, concerns, wakes }), signal);
    },
    unowned: {
      apply: async (kind, draft) => copyOf(kind, await unowned.apply(kind, noteSecret(kind, draft))),
      create: async (kind, draft) => copyOf(kind, await unowned.create(kind, noteSecret(kind, draft))),
      delete: async (kind, name, namespace) => unowned.delete(kind, await writer.place(kind, name, namespace)),
    },
    async as(serviceAccount) {
      const account = { name: serviceAccount, namespace: caller.metadata.namespace };
      await accounts.admit(account, signal);
      return {
        read: async (kind, name) =>
          copyOf(kind, requireWhole(await accounts.read(account, kind, await writer.place(kind, name), signal))),
      };
    },
    event(event) {
      recorder.record(caller.controller, caller.resource, caller.secrets.redact(event));
    },
  };
}
