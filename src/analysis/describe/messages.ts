import { formatSender, type MessageOutcome, readMailbox } from "../../resource/mailbox.ts";
import type { KubeObject } from "../../resource/object.ts";

/** One entry of `status.mailbox`, without its data. It has no `outcome` while it waits to be decided. */
export interface MessageSummary extends Partial<MessageOutcome> {
  type: string;
  /** The sender, such as `Cluster default/main`. */
  from: string;
}

/** Reads an object's mailbox, oldest first. An entry that no controller could have written is left out. */
export function listMessages(object: KubeObject): MessageSummary[] {
  return readMailbox(object).flatMap(({ type, from, outcome, reason }) => {
    const texts: unknown[] = [type, from.kind, from.name, from.namespace ?? "", outcome ?? "", reason ?? ""];
    return texts.every((text) => typeof text === "string") ? { type, from: formatSender(from), outcome, reason } : [];
  });
}
