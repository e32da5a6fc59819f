import { parseCheckpoint } from "../../core/checkpoint/checkpoint.ts";
import { flattenRecords } from "../../core/checkpoint/machine-tree.ts";
import type { CompiledController } from "../../core/controller.ts";
import { statusOf } from "../../core/step/observe.ts";
import { toFieldManager } from "../../kube/apply/managed-fields.ts";
import { hasStatus } from "../../kube/errors.ts";
import { backoff, orAbort, sleep } from "../../kube/time.ts";
import { type Message, type MessageSender, readMailbox } from "../../resource/mailbox.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName, requireWhole } from "../../resource/object.ts";
import type { RuntimeContext } from "../context.ts";

export type MailboxContext = Pick<RuntimeContext, "client" | "environment">;

/** One resource that takes messages. */
export interface Receiver extends ObjectName {
  kind: Kind;
}

/** The first and the longest wait before another try, after someone else has changed the receiver first. */
const CONFLICT_DELAYS = [5, 500] as const;

/** Reads and changes the mailboxes of other resources, for one controller. */
export class MailboxClient {
  readonly #context: MailboxContext;
  readonly #controller: CompiledController;
  /** For each receiver, the end of the last change that has been asked for. */
  readonly #lastChange: Map<string, Promise<unknown>> = new Map();

  constructor(context: MailboxContext, controller: CompiledController) {
    this.#context = context;
    this.#controller = controller;
  }

  /**
   * Replaces a mailbox with what `change` makes of it, unless that returns undefined. Resolves to the receiver as it
   * then is, or to undefined if there is no such object.
   *
   * The write is conditional on the version that was read, so senders never overwrite each other, and a request that
   * arrives late does nothing. This controller's changes of one receiver run in the order in which they were asked for.
   */
  change(
    receiver: Receiver,
    signal: AbortSignal,
    change: (messages: Message[]) => Promise<Message[] | undefined>,
  ): Promise<KubeObject | undefined> {
    const key = formatReceiver(receiver);
    const result = (this.#lastChange.get(key) ?? Promise.resolve()).then(() => this.#change(receiver, signal, change));
    const ended: Promise<unknown> = result
      .catch(() => {})
      .then(() => this.#lastChange.get(key) === ended && this.#lastChange.delete(key));
    this.#lastChange.set(key, ended);
    return orAbort(result, signal);
  }

  /** Asks the API server whether the sender's stored checkpoint still has the run. A cache could be behind. */
  async isRunStored(from: MessageSender, signal: AbortSignal): Promise<boolean> {
    return hasRun(await this.#context.client.uncached.get(this.#controller.resource, from, signal), from);
  }

  async #change(
    receiver: Receiver,
    signal: AbortSignal,
    change: (messages: Message[]) => Promise<Message[] | undefined>,
  ): Promise<KubeObject | undefined> {
    const { client, environment } = this.#context;
    const { kind } = receiver;
    const query = { fieldManager: toFieldManager(this.#controller.name), fieldValidation: "Strict" };
    for (let attempt = 1; ; attempt++) {
      signal.throwIfAborted();
      const found = await client.refresh(kind, receiver, signal);
      const messages = found && (await change(readMailbox(requireWhole(found))));
      if (!found || !messages) return found;
      const metadata = { resourceVersion: found.metadata.resourceVersion };
      const body = { metadata, status: { mailbox: messages.length > 0 ? messages : null } };
      try {
        const request = { method: "PATCH", patch: "merge", subresource: "status", query, body } as const;
        return await client.write(kind, receiver, request, { signal });
      } catch (error) {
        if (hasStatus(error, 400, 422) && error.message.includes('unknown field "status.mailbox"')) {
          throw new Error(
            `The CRD of ${kind.kind} has no status.mailbox. Apply the one that \`kubactor crds\` prints.`,
          );
        }
        if (!hasStatus(error, 409)) throw error;
        await sleep(environment.clock, backoff(attempt, CONFLICT_DELAYS, environment.random), signal);
      }
    }
  }
}

/** Whether the object is the sender, and its checkpoint has the run unfinished. One that cannot be read may have it. */
export function hasRun(sender: KubeObject | undefined, { runId }: MessageSender): boolean {
  const machine = sender && statusOf(sender).machine;
  if (machine === undefined) return false;
  try {
    const records = Object.values(flattenRecords(parseCheckpoint(machine), "tasks"));
    return records.some((record) => record.runId === runId && !record.done);
  } catch {
    return true;
  }
}

export function formatReceiver(receiver: Receiver): string {
  return `${receiver.kind.kind} ${keyOf(receiver)}`;
}
