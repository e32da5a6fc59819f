import { filter, firstValueFrom, fromEvent, map, type Subscription, takeUntil } from "rxjs";
import type { CompiledController } from "../../core/controller.ts";
import type { CacheReader } from "../../kube/cache/cache.ts";
import { messageOf, TerminalError } from "../../resource/errors.ts";
import { hashJson } from "../../resource/formats/json-hash.ts";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import type { SendOptions } from "../../resource/kube.ts";
import {
  MAX_MAILBOX_BYTES,
  MAX_MESSAGE_BYTES,
  MAX_MESSAGES,
  type Message,
  type MessageOutcome,
  readMailbox,
} from "../../resource/mailbox.ts";
import { type Kind, type KubeObject, keyOf, type Metadata, sameKind } from "../../resource/object.ts";
import type { RuntimeContext } from "../context.ts";
import { openCache } from "../dependents/open-cache.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import { createShardFilters } from "../scope.ts";
import { formatReceiver, hasRun, type MailboxChange, MailboxClient, type Receiver } from "./mailbox-client.ts";

type OutboxContext = Pick<RuntimeContext, "client" | "environment" | "scope" | "dedupLog" | "stopping" | "stopped">;

/** The task that calls `kube.send`. */
interface Sender {
  metadata: Metadata;
  runId: string;
  traceparent: string | undefined;
}

/** One call of `kube.send`. */
interface SendCall extends SendOptions {
  kind: Kind;
  name: string;
  type: string;
  data: unknown;
}

/**
 * A call fails once its message has vanished this often. For a moment after a CRD has gained `status.mailbox`, an open
 * watch still prunes it. The caches then lack a message that the server has, until its withdrawal makes a new version.
 */
const MAX_VANISHINGS = 3;

/**
 * Sends the messages of one controller's tasks, and removes each from its mailbox once the run that sent it is over.
 *
 * A message is decided exactly once because it stays in the mailbox, with its outcome, for as long as its run could
 * repeat the call. It is added only while the API server shows that run in the sender's checkpoint, and is removed only
 * after the server has shown that the run is gone.
 */
export class Outbox {
  /** For each kind in `sends`, the receivers that hold a message from this controller. Only their mailboxes are kept. */
  readonly caches: readonly CacheReader[];
  readonly #context: OutboxContext;
  readonly #controller: CompiledController;
  readonly #senders: CacheReader;
  readonly #lifetime: Subscription;
  readonly #mailboxes: MailboxClient;
  /** The receivers that are being tidied, and whether each must be looked at once more. */
  readonly #tidying: Map<string, boolean> = new Map();

  constructor(context: OutboxContext, controller: CompiledController, senders: CacheReader, lifetime: Subscription) {
    this.#context = context;
    this.#controller = controller;
    this.#senders = senders;
    this.#lifetime = lifetime;
    this.#mailboxes = new MailboxClient(context, controller);
    const spec = {
      namespaces: context.scope.namespaces,
      filter: (object: KubeObject): boolean => this.#listOwnMessages(object).length > 0,
      trim: (object: KubeObject): KubeObject => {
        const { apiVersion, kind, metadata } = object;
        return { apiVersion, kind, metadata, status: { mailbox: this.#listOwnMessages(object) } } as KubeObject;
      },
    };
    this.caches = (controller.options.sends ?? []).map((kind) =>
      openCache(context.client, { ...spec, kind }, lifetime, () => {}),
    );
  }

  accepts(kind: Kind): boolean {
    return this.#findCache(kind) !== undefined;
  }

  /** Starts removing the messages whose runs are over. A standby must not do so yet. */
  start(): void {
    const tidyAll = (isConcerned: (message: Message) => boolean): void => {
      for (const cache of this.caches) {
        for (const object of cache.objects.list()) if (readMailbox(object).some(isConcerned)) this.#tidy(cache, object);
      }
    };
    for (const cache of this.caches) {
      this.#lifetime.add(cache.changes.subscribe(({ current }) => current && this.#tidy(cache, current)));
    }
    this.#lifetime.add(
      this.#senders.changes.subscribe(({ object }) => tidyAll(({ from }) => keyOf(from) === keyOf(object.metadata))),
    );
    tidyAll(() => true);
  }

  /** Resolves to the outcome. If the call fails or `signal` is aborted first, the message is withdrawn. */
  async send(sender: Sender, call: SendCall, signal: AbortSignal): Promise<MessageOutcome> {
    const receiver = this.#locate(call, sender.metadata);
    const message = this.#buildMessage(sender, call, receiver);
    try {
      for (let count = 0; count < MAX_VANISHINGS; count++) {
        const { outcome, reason } = (await this.#sendOnce(receiver, message, signal)) ?? {};
        if (outcome) return reason === undefined ? { outcome } : { outcome, reason };
      }
      throw new Error(
        `${message.type} keeps vanishing from the mailbox of ${formatReceiver(receiver)}. Either its CRD has just changed, or something keeps replacing its status.`,
      );
    } catch (error) {
      // After a shutdown the run goes on in another process, which repeats the call and needs the same outcome.
      if (!this.#context.stopping.aborted) this.#withdraw(receiver, message.id);
      throw error;
    }
  }

  /** Resolves to the message once it is decided, or to undefined if it has vanished, as with the receiver's status. */
  async #sendOnce(receiver: Receiver, message: Message, signal: AbortSignal): Promise<Message | undefined> {
    const find = (object: KubeObject | undefined): Message | undefined =>
      object && readMailbox(object).find(({ id }) => id === message.id);
    const append = appendMessage(receiver, message, () => this.#mailboxes.userName());
    const stored = await this.#mailboxes.change(receiver, signal, append);
    if (!stored) throw new Error(`${formatReceiver(receiver)} does not exist, so it cannot decide ${message.type}.`);
    if (find(stored)?.outcome) return find(stored);

    const cache = this.#findCache(receiver.kind) as CacheReader;
    const isSettled = (found: Message | undefined): boolean => found === undefined || found.outcome !== undefined;
    const cached = find(cache.objects.get(receiver));
    if (isSettled(cached)) return cached;
    signal.throwIfAborted();
    return firstValueFrom(
      cache.changes.pipe(
        filter(({ object }) => keyOf(object.metadata) === keyOf(receiver)),
        map(({ current }) => find(current)),
        filter(isSettled),
        takeUntil(fromEvent(signal, "abort")),
      ),
      { defaultValue: undefined },
    );
  }

  #locate({ kind, name, namespace: given }: SendCall, sender: Metadata): Receiver {
    const namespace = kind.location?.namespaced ? (given ?? sender.namespace) : undefined;
    if (kind.location?.namespaced && namespace === undefined) {
      throw new TerminalError(`The sender has no namespace, so kube.send needs the namespace of ${kind.kind} ${name}.`);
    }
    if (namespace !== undefined && this.#context.scope.namespaces?.includes(namespace) === false) {
      throw new TerminalError(`${kind.kind} ${namespace}/${name} is in a namespace that this process does not serve.`);
    }
    return { kind, name, namespace };
  }

  #buildMessage(
    { metadata: { name, namespace, uid }, runId, traceparent }: Sender,
    { type, data, key }: SendCall,
    receiver: Receiver,
  ): Message {
    let bytes: number;
    try {
      bytes = Buffer.byteLength(stringifyJson(data));
    } catch (error) {
      throw new TerminalError(`The data of ${type} for ${formatReceiver(receiver)} is not JSON: ${messageOf(error)}`);
    }
    if (bytes > MAX_MESSAGE_BYTES) {
      throw new TerminalError(
        `The data of ${type} takes ${bytes} bytes, over the limit of ${MAX_MESSAGE_BYTES}. Put it into a ConfigMap, and send that name.`,
      );
    }
    const { name: controller, resource } = this.#controller;
    const id = hashJson([controller, namespace ?? "", name, runId, type, key ?? ""], 22);
    return { id, type, data, from: { controller, kind: resource.kind, name, namespace, uid, runId }, traceparent };
  }

  /** A message that has been decided meanwhile stays, since the next attempt of its run must get that outcome. */
  #withdraw(receiver: Receiver, id: string): void {
    const withdraw: MailboxChange = async () => (messages) =>
      removeMessages(messages, (message) => message.id === id && !message.outcome);
    void this.#retry(receiver, () => this.#mailboxes.change(receiver, this.#context.stopped, withdraw));
  }

  /** Removes from one mailbox the messages whose runs are over. The caches only tell which ones to ask the server about. */
  #tidy({ spec: { kind } }: CacheReader, object: KubeObject): void {
    if (!readMailbox(object).some((message) => this.#mayBeOver(message))) return;
    const receiver = { kind, name: object.metadata.name, namespace: object.metadata.namespace };
    const key = formatReceiver(receiver);
    const isUnderWay = this.#tidying.has(key);
    this.#tidying.set(key, true);
    if (!isUnderWay) void this.#tidyUntilCurrent(receiver, key);
  }

  async #tidyUntilCurrent(receiver: Receiver, key: string): Promise<void> {
    const { stopped } = this.#context;
    // A run never comes back, so a conflict does not make it necessary to ask again.
    const over = new Set<string>();
    const withoutFinished: MailboxChange = async (found, isRunStored) => {
      const unsure = found.filter((message) => !over.has(message.from.runId) && this.#mayBeOver(message));
      await Promise.all(unsure.map(async ({ from }) => (await isRunStored(from)) || over.add(from.runId)));
      const isFinished = ({ from }: Message): boolean =>
        from.controller === this.#controller.name && over.has(from.runId);
      // Anyone may put this controller's name into a message. Trying to remove that one would get the whole write refused.
      const user = await this.#mailboxes.userName();
      const isForeign = ({ by }: Message): boolean => user !== undefined && by !== user;
      const removesForeign =
        found.some((message) => isFinished(message) && isForeign(message)) &&
        (await this.#mailboxes.mayRemoveAny(receiver));
      return (messages) =>
        removeMessages(messages, (message) => isFinished(message) && (removesForeign || !isForeign(message)));
    };
    while (this.#tidying.get(key) && !stopped.aborted) {
      this.#tidying.set(key, false);
      await this.#retry(receiver, () => this.#mailboxes.change(receiver, stopped, withoutFinished));
    }
    this.#tidying.delete(key);
  }

  #mayBeOver({ from }: Message): boolean {
    const { namespaces, shard } = this.#context.scope;
    const isOurs =
      from.controller === this.#controller.name &&
      (from.namespace === undefined || namespaces?.includes(from.namespace) !== false) &&
      createShardFilters(shard).resource?.({ metadata: from } as unknown as KubeObject) !== false;
    return isOurs && !hasRun(this.#senders.objects.get(from), from);
  }

  #retry(receiver: Receiver, action: () => Promise<unknown>): Promise<void> {
    const failure = `Cannot remove a message from ${formatReceiver(receiver)}`;
    const topic = `outbox ${this.#controller.name}`;
    return retryWithBackoff(this.#context, this.#context.stopped, topic, failure, async () => {
      await action();
    });
  }

  #listOwnMessages(receiver: KubeObject): Message[] {
    return readMailbox(receiver).filter(({ from }) => from.controller === this.#controller.name);
  }

  #findCache(kind: Kind): CacheReader | undefined {
    return this.caches.find(({ spec }) => sameKind(spec.kind, kind));
  }
}

/** Adds the message, unless an earlier call has. */
function appendMessage(
  receiver: Receiver,
  message: Message,
  userName: () => Promise<string | undefined>,
): MailboxChange {
  const isSame = ({ id }: Message): boolean => id === message.id;
  return async (found, isRunStored) => {
    if (found.find(isSame)?.outcome) return (messages) => messages;
    const by = await userName();
    // A process with an outdated checkpoint must not repeat a call whose message has been decided and removed.
    if (!(await isRunStored(message.from))) {
      throw new Error(`${message.type} was not sent, because the stored checkpoint no longer has the task's run.`);
    }
    return (messages) => {
      if (messages.some(isSame)) return messages;
      const appended = [...messages, by === undefined ? message : { ...message, by }];
      checkCapacity(receiver, appended);
      return appended;
    };
  };
}

function removeMessages(messages: Message[], isRemoved: (message: Message) => boolean): Message[] {
  return messages.some(isRemoved) ? messages.filter((message) => !isRemoved(message)) : messages;
}

function checkCapacity(receiver: Receiver, messages: readonly Message[]): void {
  if (messages.length <= MAX_MESSAGES && Buffer.byteLength(stringifyJson(messages)) <= MAX_MAILBOX_BYTES) return;
  throw new Error(
    `The mailbox of ${formatReceiver(receiver)} is full: it holds ${messages.length - 1} messages, and the limits are ${MAX_MESSAGES} messages and ${MAX_MAILBOX_BYTES / 1024} KiB. A message stays until the run that sent it is over.`,
  );
}
