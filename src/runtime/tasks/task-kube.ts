import { isDeepStrictEqual } from "node:util";
import { map } from "rxjs";
import { Children, type Parent } from "../../kube/apply/children.ts";
import type { CacheSpec } from "../../kube/cache/cache.ts";
import { createKubeConfig } from "../../kube/client/official-client.ts";
import type { Query } from "../../kube/client/client.ts";
import { ObjectWriter } from "../../kube/apply/object-writer.ts";
import { isOurs } from "../../kube/apply/ownership.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import { orAbort } from "../../kube/time.ts";
import { Unowned } from "../../kube/apply/unowned.ts";
import type { Change, ChangesOptions, Kube, ListOptions, SendOptions, WatchOptions } from "../../resource/kube.ts";
import {
  type Draft,
  type Kind,
  type KubeObject,
  keyOf,
  toObjectName,
  requireWhole,
  sameKind,
  type UnknownObject,
} from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import { formatSelector } from "../../resource/selector.ts";
import { toCacheSpec, callSafely, withParsedSpec } from "../dependents/cache-spec.ts";
import type { ControllerContext } from "../controller-context.ts";
import { cloneJson, type JsonObject } from "../../core/checkpoint/json.ts";
import type { Task } from "../../core/chart/chart.ts";
import { TerminalError } from "../../resource/errors.ts";
import { type OptionNames, refuseUnknownOptions } from "../../resource/options.ts";
import type { ConcurrencySlot } from "./concurrency-slot.ts";
import { streamChanges } from "./task-changes.ts";
import type { WatchCall } from "./task-watches.ts";

export type TaskKubeContext = Pick<
  ControllerContext,
  "controller" | "client" | "accounts" | "recorder" | "dedupLog" | "outbox" | "lease"
>;

/** The attempt of a task that uses a `kube`. */
export interface KubeCaller extends Parent {
  resource: KubeObject;
  signal: AbortSignal;
  /** Is told of each Secret that the task reads or writes. */
  secrets: Redactor;
  /** Absent if the runtime itself is the caller. It then neither watches nor sends. */
  run: CallingRun | undefined;
}

interface CallingRun {
  runId: string;
  task: Task;
  slot: ConcurrencySlot;
  /** Resolves once the cache has synced. */
  watch(call: Pick<WatchCall, "spec" | "concerns" | "wakes">): Promise<void>;
}

const CHANGES_OPTIONS: OptionNames<ChangesOptions<KubeObject>> = {
  namespace: true,
  name: true,
  selector: true,
  metadataOnly: true,
  filter: true,
  trim: true,
};

function cloneObject(object: KubeObject): KubeObject {
  return cloneJson(object as KubeObject & JsonObject);
}

/** Creates the `kube` of one attempt of a task. The objects that it returns are copies, which the task may change. */
export function createKube(
  { client, accounts, recorder, dedupLog, controller, outbox, lease }: TaskKubeContext,
  caller: KubeCaller,
): Kube {
  const { signal } = caller;
  const run = caller.run as CallingRun;
  let sentData: Map<string, unknown> | undefined;
  const writer = new ObjectWriter(client, caller);
  const children = new Children(client, writer, caller);
  const unowned = new Unowned(client, writer, caller);
  const noteSecret = (kind: Kind, content: unknown): Draft<UnknownObject> => {
    if (isSecret(kind)) caller.secrets.addSecret(content);
    return content as Draft<UnknownObject>;
  };
  const copyForTask = <T extends KubeObject>(
    kind: Kind<T>,
    object: KubeObject,
    clone: typeof cloneObject = cloneObject,
  ): T => {
    noteSecret(kind, object);
    return withParsedSpec(kind, Object.isFrozen(object) ? clone(object) : object);
  };
  const toQuery = async (kind: Kind, { namespace, selector }: ListOptions): Promise<Query> => {
    formatSelector(selector);
    const place = await writer.place(kind, "", namespace);
    return { kind, selector, namespace: place.namespace === "*" ? undefined : place.namespace };
  };
  const toWatchSpec = async (kind: Kind, options: ChangesOptions<KubeObject>): Promise<CacheSpec> => {
    const { name, filter, trim } = options;
    return {
      ...toCacheSpec(kind, options, dedupLog),
      ...(await toQuery(kind, options)),
      name,
      given: { filter, trim },
    };
  };
  const checkDeclared = (kind: Kind): void => {
    if (caller.findCache(kind) || controller.options.rights?.some(({ resource }) => sameKind(resource, kind))) return;
    dedupLog.warnOnce(
      `The controller ${controller.name} makes a ${kind.kind}, which is not in its owns. An edit of that child wakes nothing, and kubactor manifests grants no right to it. Add it to owns, or else to rights.`,
    );
  };

  return {
    async get(kind, name, namespace) {
      const found = await client.get(kind, await writer.place(kind, name, namespace), signal);
      return found && copyForTask(kind, requireWhole(found));
    },
    async list(kind, options = {}) {
      const found = await client.list(await toQuery(kind, options), signal);
      // A cache has them in the order of their arrival, which differs after a restart.
      const byKey = (a: KubeObject, b: KubeObject): number => (keyOf(a.metadata) < keyOf(b.metadata) ? -1 : 1);
      return found.toSorted(byKey).map((object) => copyForTask(kind, object));
    },
    async apply(kind, draft, options = {}) {
      checkDeclared(kind);
      return copyForTask(kind, await children.apply(kind, noteSecret(kind, draft), options));
    },
    isOurs: async (object) => isOurs(object, caller),
    async create(kind, draft) {
      checkDeclared(kind);
      return copyForTask(kind, await children.create(kind, noteSecret(kind, draft)));
    },
    async patch(kind, name, body, namespace) {
      const place = await writer.place(kind, name, namespace);
      return copyForTask(kind, await writer.patch(kind, place, noteSecret(kind, body)));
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
      if (controller.options.recheck === "changed") {
        throw new TerminalError(
          `The task ${run.task.name} cannot use kube.watch, because with recheck: "changed" a restart may not run it again. Add ${kind.kind} to the controller's watches instead.`,
        );
      }
      const { concerns, ...options } = given as WatchOptions<KubeObject>;
      const spec = await toWatchSpec(kind, options);
      const wakes = (change: Change<KubeObject>): boolean =>
        callSafely(dedupLog, "concerns", change.object, () => (concerns ? concerns(change) : true), true);
      await orAbort(run.watch({ spec, concerns, wakes }), signal);
    },
    changes(kind, options = {}) {
      refuseUnknownOptions(options, CHANGES_OPTIONS, "kube.changes");
      return streamChanges(client, () => toWatchSpec(kind, options as ChangesOptions<KubeObject>), signal).pipe(
        map((change) => {
          // What a `trim` returns need not be JSON.
          const previous = change.previous && copyForTask(kind, change.previous, structuredClone);
          const current = change.current && copyForTask(kind, change.current, structuredClone);
          return { previous, current, object: current ?? (previous as NonNullable<typeof previous>) };
        }),
      );
    },
    unowned: {
      apply: async (kind, draft) => copyForTask(kind, await unowned.apply(kind, noteSecret(kind, draft))),
      create: async (kind, draft) => copyForTask(kind, await unowned.create(kind, noteSecret(kind, draft))),
      delete: async (kind, name, namespace) => unowned.delete(kind, await writer.place(kind, name, namespace)),
    },
    async send(kind, name, type, ...[data, options = {}]: [unknown?, SendOptions?]) {
      refuseUnknownOptions(options, { namespace: true, key: true }, "kube.send");
      if (!outbox?.accepts(kind)) {
        throw new TerminalError(`${kind.kind} is not in the controller's sends. Add it there, to give it commands.`);
      }
      if (run.task.idempotent) {
        throw new TerminalError(
          `The task ${run.task.name} cannot use kube.send, because its state is tagged idempotent. A repeated call is recognised only by a run that is stored, so remove the tag.`,
        );
      }
      const what = `${kind.kind} ${name} to decide ${type}`;
      const call = JSON.stringify([what, options.namespace ?? caller.metadata.namespace, options.key ?? ""]);
      // Only calls of this attempt are compared. A later attempt may well compute other data, such as a time.
      if ((sentData ??= new Map()).has(call) && !isDeepStrictEqual(sentData.get(call), data)) {
        throw new TerminalError(
          `The task has already given ${type} to ${kind.kind} ${name} with other data, so this call would count as a repeat. Give each call its own key.`,
        );
      }
      sentData.set(call, data);
      const sender = { metadata: caller.metadata, runId: run.runId, traceparent: caller.traceparent };
      return run.slot.releaseDuring(what, outbox.send(sender, { kind, name, type, data, ...options }, signal), signal);
    },
    async as(serviceAccount) {
      const account = { name: serviceAccount, namespace: caller.metadata.namespace };
      await accounts.admit(account, signal);
      return {
        read: async (kind, name) =>
          copyForTask(kind, requireWhole(await accounts.read(account, kind, await writer.place(kind, name), signal))),
      };
    },
    clientConfig: () =>
      createKubeConfig(client.uncached.rest.connection, {
        namespace: caller.metadata.namespace,
        signal,
        secrets: caller.secrets,
        hasLostLease: () => lease?.isOver() ?? false,
      }),
    event(event) {
      recorder.record(caller.controller, caller.resource, caller.secrets.redact(event));
    },
  };
}
