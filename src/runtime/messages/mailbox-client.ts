import { parseCheckpoint } from "../../core/checkpoint/checkpoint.ts";
import { flattenRecords } from "../../core/checkpoint/machine-tree.ts";
import type { CompiledController } from "../../core/controller.ts";
import { statusOf } from "../../core/step/observe.ts";
import { toFieldManager } from "../../kube/apply/managed-fields.ts";
import { fetchUserName, isAllowed } from "../../kube/client/self-review.ts";
import { hasStatus } from "../../kube/errors.ts";
import { backoff, orAbort, sleep } from "../../kube/time.ts";
import { type Message, type MessageSender, readMailbox } from "../../resource/mailbox.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName, requireWhole } from "../../resource/object.ts";
import type { RuntimeContext } from "../context.ts";

export type MailboxContext = Pick<RuntimeContext, "client" | "environment" | "stopped">;

/** One resource that takes messages. */
export interface Receiver extends ObjectName {
  kind: Kind;
}

/** Asks the API server whether the sender's stored checkpoint still has the run. A cache could be behind. */
type RunCheck = (from: MessageSender) => Promise<boolean>;

/** Returns the new messages, or the same array if there is nothing to change. If it throws, only its own change fails. */
type MailboxEdit = (messages: Message[]) => Message[];

/**
 * One change of a mailbox. It is given the messages that were read, and asks what it needs to know. The edit that it
 * resolves to gets the messages as the changes before it have left them.
 */
export type MailboxChange = (found: readonly Message[], isRunStored: RunCheck) => Promise<MailboxEdit>;

interface PendingChange {
  change: MailboxChange;
  signal: AbortSignal;
  resolve(this: void, receiver: KubeObject | undefined): void;
  reject(this: void, error: unknown): void;
}

/** The first and the longest wait before another try, after someone else has changed the receiver first. */
const CONFLICT_DELAYS = [5, 500] as const;

/** The unfinished runs of each version of a sender. Without this, its checkpoint would be parsed for each of its messages. */
const RUNS: WeakMap<KubeObject, ReadonlySet<string> | "unreadable"> = new WeakMap();

/** Reads and changes the mailboxes of other resources, for one controller. */
export class MailboxClient {
  readonly #context: MailboxContext;
  readonly #controller: CompiledController;
  /** For each receiver that is being written, the changes that are not yet stored, in order. */
  readonly #pending: Map<string, Set<PendingChange>> = new Map();
  #userName: Promise<string | undefined> | undefined;

  constructor(context: MailboxContext, controller: CompiledController) {
    this.#context = context;
    this.#controller = controller;
  }

  /**
   * Changes a mailbox. Resolves to the receiver as it then is, or to undefined if there is no such object.
   *
   * The write is conditional on the version that was read, so senders never overwrite each other, and a request that
   * arrives late does nothing. This controller's changes of one receiver are made in the order in which they were asked
   * for. All that are waiting share one write, since each write could make one of the receiver's own end in a conflict.
   */
  change(receiver: Receiver, signal: AbortSignal, change: MailboxChange): Promise<KubeObject | undefined> {
    const key = formatReceiver(receiver);
    const result = new Promise<KubeObject | undefined>((resolve, reject) => {
      const underWay = this.#pending.get(key);
      const pending = (underWay ?? new Set()).add({ change, signal, resolve, reject });
      this.#pending.set(key, pending);
      if (!underWay) void this.#writeAll(receiver, pending);
    });
    return orAbort(result, signal);
  }

  /** The name for the `by` of this process's messages. The API server is asked once, unless that fails. */
  userName(): Promise<string | undefined> {
    const { client, stopped } = this.#context;
    this.#userName ??= fetchUserName(client.uncached, stopped).catch((error: unknown) => {
      this.#userName = undefined;
      throw error;
    });
    return this.#userName;
  }

  /** Whether the admission policy lets this process remove messages that were sent under another user name. */
  mayRemoveAny(receiver: Receiver): Promise<boolean> {
    const { client, stopped } = this.#context;
    return isAllowed(client.uncached, { ...receiver, subresource: "status", verb: "update" }, stopped);
  }

  async #writeAll(receiver: Receiver, pending: Set<PendingChange>): Promise<void> {
    while (pending.size > 0) {
      const batch = new Set<PendingChange>();
      try {
        const stored = await this.#writeBatch(receiver, pending, batch);
        for (const { resolve } of batch) resolve(stored);
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
      for (const settled of batch) pending.delete(settled);
    }
    this.#pending.delete(formatReceiver(receiver));
  }

  /** Before each read, this adds the waiting changes to `batch`. So none is given a version from before it was asked for. */
  async #writeBatch(
    receiver: Receiver,
    pending: ReadonlySet<PendingChange>,
    batch: Set<PendingChange>,
  ): Promise<KubeObject | undefined> {
    const { client, environment, stopped } = this.#context;
    for (let attempt = 1; ; attempt++) {
      for (const waiting of pending) batch.add(waiting);
      const found = await client.refresh(receiver.kind, receiver, stopped);
      if (!found) return undefined;
      const before = readMailbox(requireWhole(found));
      const { messages, failures } = await this.#applyChanges([...batch], before);
      try {
        const stored = messages === before ? found : await this.#write(receiver, found, messages);
        for (const [{ reject }, error] of failures) reject(error);
        return stored;
      } catch (error) {
        if (!hasStatus(error, 409)) throw error;
        await sleep(environment.clock, backoff(attempt, CONFLICT_DELAYS, environment.random), stopped);
      }
    }
  }

  /** The changes ask their questions side by side, which keeps the time between the read and the write short. */
  async #applyChanges(
    batch: readonly PendingChange[],
    found: Message[],
  ): Promise<{ messages: Message[]; failures: Map<PendingChange, unknown> }> {
    const isRunStored = this.#createRunCheck();
    const wanted = batch.filter(({ signal }) => !signal.aborted);
    const edits = await Promise.allSettled(wanted.map(({ change }) => change(found, isRunStored)));
    const failures = new Map<PendingChange, unknown>();
    let messages = found;
    for (const [index, pending] of wanted.entries()) {
      const edit = edits[index] as PromiseSettledResult<MailboxEdit>;
      try {
        if (edit.status === "rejected") throw edit.reason;
        if (!pending.signal.aborted) messages = edit.value(messages);
      } catch (error) {
        failures.set(pending, error);
      }
    }
    return { messages, failures };
  }

  /** The check reads each sender once. It is made after the receiver was read, so no answer is older than that version. */
  #createRunCheck(): RunCheck {
    const { client, stopped } = this.#context;
    const senders = new Map<string, Promise<KubeObject | undefined>>();
    return async (from) => {
      const sender = senders.get(keyOf(from)) ?? client.uncached.get(this.#controller.resource, from, stopped);
      senders.set(keyOf(from), sender);
      return hasRun(await sender, from);
    };
  }

  async #write(receiver: Receiver, found: KubeObject, messages: Message[]): Promise<KubeObject> {
    const { client, stopped: signal } = this.#context;
    const { kind } = receiver;
    const query = { fieldManager: toFieldManager(this.#controller.name), fieldValidation: "Strict" };
    // A merge patch would drop each null from the messages' data, also from those of other senders.
    const body = [
      { op: "replace", path: "/metadata/resourceVersion", value: found.metadata.resourceVersion },
      ...("status" in found ? [] : [{ op: "add", path: "/status", value: {} }]),
      { op: "add", path: "/status/mailbox", value: messages },
      ...(messages.length > 0 ? [] : [{ op: "remove", path: "/status/mailbox" }]),
    ];
    try {
      const request = { method: "PATCH", patch: "json", subresource: "status", query, body } as const;
      return await client.write(kind, receiver, request, { signal });
    } catch (error) {
      if (!hasStatus(error, 400, 422) || !error.message.includes('unknown field "status.mailbox"')) throw error;
      throw new Error(`The CRD of ${kind.kind} has no status.mailbox. Apply the one that \`kubactor crds\` prints.`);
    }
  }
}

/** Whether the object is the sender, and its checkpoint has the run unfinished. One that cannot be read may have it. */
export function hasRun(sender: KubeObject | undefined, { runId }: MessageSender): boolean {
  if (!sender) return false;
  const runs = RUNS.get(sender) ?? listUnfinishedRuns(sender);
  RUNS.set(sender, runs);
  return runs === "unreadable" || runs.has(runId);
}

function listUnfinishedRuns(sender: KubeObject): ReadonlySet<string> | "unreadable" {
  const { machine } = statusOf(sender);
  try {
    const records = machine === undefined ? [] : Object.values(flattenRecords(parseCheckpoint(machine), "tasks"));
    return new Set(records.flatMap(({ runId, done }) => (done ? [] : runId)));
  } catch {
    return "unreadable";
  }
}

export function formatReceiver(receiver: Receiver): string {
  return `${receiver.kind.kind} ${keyOf(receiver)}`;
}
