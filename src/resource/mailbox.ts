import { isRecord, type KubeObject, keyOf, type ObjectName } from "./object.ts";

// `status.mailbox` holds the commands that other resources have sent with `kube.send`. A message goes through three writes:
//
// 1. The sender appends it.
// 2. The receiver adds the outcome, in the same write that stores the effect on its checkpoint.
// 3. The sender's controller removes it, once the run that sent it is over.

/** What became of a command. */
export interface MessageOutcome {
  outcome: "accepted" | "refused";
  /** Why it was refused. */
  reason?: string;
}

export interface MessageSender extends ObjectName {
  controller: string;
  kind: string;
  uid: string;
  runId: string;
}

export interface Message extends Partial<MessageOutcome> {
  /** A hash of the run, the type and the key, so that a repeated call finds its message. */
  id: string;
  type: string;
  data?: unknown;
  from: MessageSender;
  /** The user name of the sender's controller. The admission policy checks it, and lets that user remove the message. */
  by?: string;
  /** The span of the task that sent it, if its process has tracing on. */
  traceparent?: string | undefined;
}

export const MAX_MESSAGES = 256;
/** The most bytes of JSON that the data of one message may take, and that all messages of a mailbox may take. */
export const MAX_MESSAGE_BYTES: number = 16 * 1024;
export const MAX_MAILBOX_BYTES: number = 256 * 1024;

/** Only a kind that declares commands has a mailbox. */
export function hasMailbox({ definition }: { definition?: { commands?: object } | undefined }): boolean {
  return definition?.commands !== undefined && Object.keys(definition.commands).length > 0;
}

/** Returns the messages, oldest first. The CRD checks their shape, but not that their ids differ, so a repeat is left out. */
export function readMailbox(object: KubeObject): Message[] {
  const mailbox = (object as { status?: { mailbox?: unknown } }).status?.mailbox;
  if (!Array.isArray(mailbox)) return [];
  const ids = new Set<unknown>();
  return mailbox.filter((entry): entry is Message => {
    if (!isRecord(entry) || !isRecord(entry.from) || ids.has(entry.id)) return false;
    ids.add(entry.id);
    return true;
  });
}

export function formatSender(from: MessageSender): string {
  return `${from.kind} ${keyOf(from)}`;
}
