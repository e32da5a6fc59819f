import { isDeepStrictEqual } from "node:util";
import type { AnyEventObject } from "xstate";
import { z } from "zod";
import { describeIssues, messageOf, shorten } from "../../resource/errors.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import { formatSender, type Message, type MessageOutcome } from "../../resource/mailbox.ts";
import { checkAbsentPins } from "./absent-pins.ts";
import type { StepEnvironment } from "./advance.ts";
import type { CommandOutcome } from "../checkpoint/checkpoint.ts";
import type { CheckpointDraft } from "./checkpoint-draft.ts";
import { handles, formatStateValue, type ChartNode } from "../chart/state-nodes.ts";

/** What a person asks of a machine. */
export interface Command {
  /** A command with the same id as the last one decided is a repeat. It is cleared without being run. */
  id?: string;
  type: string;
  data?: unknown;
  /** Refuse the command unless this is the resource's generation. */
  ifGeneration?: number;
}

const commandSchema = z.object({
  id: z.string().max(128).optional(),
  type: z.string().max(128),
  data: z.unknown().optional(),
  ifGeneration: z.number().optional(),
});

/** The id and type under which the outcome is recorded, however malformed the command is. */
export function identifyCommand(command: unknown): { id: string | undefined; type: string } {
  const { id, type } = isRecord(command) ? command : {};
  return {
    id: typeof id === "string" ? shorten(id, 128) : undefined,
    type: typeof type === "string" ? shorten(type, 128) : "",
  };
}

/** What is needed to accept or refuse a command, apart from the machine's state. */
export interface CommandCheck extends Pick<StepEnvironment, "now" | "newId" | "secrets"> {
  schemas: Record<string, z.ZodType>;
  generation: number | undefined;
  /** Whether the resource has changed since the last step at which no command was waiting. */
  changedWithCommand: boolean;
  resource: KubeObject;
  /** The context that the resource's status was made from. */
  storedContext: unknown;
}

/**
 * Accepts or refuses a command, and records the outcome. With a `refusal`, the machine is not asked. A repeat of the
 * last command is ignored.
 */
export function decideCommand(draft: CheckpointDraft, command: unknown, check: CommandCheck, refusal?: string): void {
  const { id = check.newId(), type } = identifyCommand(command);
  if (id === draft.checkpoint.lastCommand?.id) return;
  const by = isRecord(command) ? toUserName(command.by) : undefined;
  draft.amend({ lastCommand: giveCommand(draft, command, { id, type, by }, check, refusal) });
}

/** Accepts or refuses a command from another resource. Its outcome goes into the mailbox, and not into the checkpoint. */
export function decideMessage(
  draft: CheckpointDraft,
  { id, type, data, from, by }: Message,
  check: CommandCheck,
  refusal?: string,
): MessageOutcome {
  // The sender is a program that has not reviewed the spec, so an edit at the same moment is no reason to refuse.
  const anySpec = { ...check, changedWithCommand: false };
  // The policy checks `by` and cannot check `from`, so both are shown.
  const user = toUserName(by);
  const sender = user ? `${formatSender(from)} (${user})` : formatSender(from);
  const { outcome, reason } = giveCommand(draft, { type, data }, { id, type, by: sender }, anySpec, refusal);
  return reason === undefined ? { outcome } : { outcome, reason };
}

function toUserName(by: unknown): string | undefined {
  return typeof by === "string" && by !== "" ? shorten(by, 256) : undefined;
}

function giveCommand(
  draft: CheckpointDraft,
  command: unknown,
  { id, type, by }: { id: string; type: string; by: string | undefined },
  check: CommandCheck,
  refusal: string | undefined,
): CommandOutcome {
  const reason =
    refusal ?? findCommandRefusal(draft, command, check, (event) => draft.send(event, event.type, { command: { by } }));
  const at = new Date(check.now).toISOString();
  const outcome: CommandOutcome = reason
    ? { id, type, at, outcome: "refused", reason: check.secrets?.redact(reason) ?? reason }
    : { id, type, at, outcome: "accepted" };
  if (by) outcome.by = by;
  if (reason) draft.recordRefusal(outcome);
  draft.effects.push({ type: "command", outcome });
  return outcome;
}

/**
 * Returns why the command must be refused, or else passes its event to `take`. If that would stall the machine, the
 * command is refused instead.
 */
export function findCommandRefusal(
  draft: CheckpointDraft,
  command: unknown,
  check: CommandCheck,
  take?: (event: AnyEventObject) => void,
): string | undefined {
  try {
    const event = toCommandEvent(command, check, draft.checkpoint.context);
    if (draft.findTakers(event).length === 0) {
      return describeRefusal(draft.active, formatStateValue(draft.checkpoint.state), event.type);
    }
    take?.(event);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** Turns a command into its event. If no state could accept the command, this throws the reason. */
function toCommandEvent(command: unknown, check: CommandCheck, context: unknown): AnyEventObject {
  const { schemas, generation, changedWithCommand, resource, storedContext } = check;
  const parsed = commandSchema.safeParse(command);
  if (!parsed.success) throw new Error(describeIssues("command", parsed.error));
  const { type, data, ifGeneration } = parsed.data;

  // Only declared names pass, so that nobody can forge a task's result or a held event.
  const schema = Object.hasOwn(schemas, type) ? schemas[type] : undefined;
  if (!schema) {
    throw new Error(`There is no such command. The commands are: ${Object.keys(schemas).join(", ") || "none"}.`);
  }
  if (ifGeneration === undefined && changedWithCommand) {
    throw new Error("The resource changed as the command arrived. Review it and send the command again.");
  }
  if (ifGeneration !== undefined && ifGeneration !== generation) {
    throw new Error(
      `It was meant for generation ${ifGeneration}, and the resource is at ${generation}. Review it and send the command again.`,
    );
  }
  const checked = schema.safeParse(checkAbsentPins(schema, data, resource, !isDeepStrictEqual(context, storedContext)));
  if (!checked.success) throw new Error(describeIssues("data", checked.error));
  return { type, data: checked.data };
}

/** Says why the active states do not take a command, quoting the innermost handler's `meta.refusal` if there is one. */
function describeRefusal(active: readonly ChartNode[], state: string, type: string): string {
  const handlers = active.toReversed().flatMap((node) => node.transitions.get(type) ?? []);
  const why: unknown = handlers.find(({ meta }) => meta?.refusal)?.meta.refusal;
  if (typeof why === "string") return `${state} does not accept ${type}: ${why}`;
  return `${state} does not accept ${type}${active.some((node) => handles(node, type)) ? " now: a guard or an inner state blocks it" : ""}.`;
}
