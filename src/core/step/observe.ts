import { messageOf } from "../../resource/errors.ts";
import { findSizeFault, isRecord, type KubeObject, OVERSIZED_ANNOTATION } from "../../resource/object.ts";
import { hasMailbox, type Message, readMailbox } from "../../resource/mailbox.ts";
import { parseObject } from "../../resource/resource.ts";
import { matchesSelector } from "../../resource/selector.ts";
import { type CompiledController, PAUSED_ANNOTATION } from "../controller.ts";
import { describeVersionedFingerprint, hashFingerprint, type VersionedFingerprint } from "./fingerprint.ts";
import { Stall } from "./stall.ts";

/** A stored object as its controller interprets it. */
export interface ResourceView {
  /** The object with its spec parsed, unless that is `invalid`. */
  resource: KubeObject;
  /**
   * A change of this raises `resource.changed`. It is the generation, or a hash of what the `fingerprint` option
   * returns.
   */
  fingerprint: string;
  versionedFingerprint?: VersionedFingerprint | undefined;
  invalid: Stall | undefined;
  /** Why the latest edit cannot be used. If this is set, `resource` has the last valid spec instead. */
  refusedEdit?: Stall | undefined;
  /** The generation of the stored object, even if `resource` is at an earlier one. */
  generation: number | undefined;
  /** Whether the object passes the controller's selector and filter. */
  matches: boolean;
  /** Whether the object is being deleted, or has stopped matching a controller that has `cleanUpUnmatched`. */
  deleting: boolean;
  paused: boolean;
  command: unknown;
  /** The commands from other resources that have yet to be decided. */
  messages: readonly Message[] | undefined;
  messageRefusal: string | undefined;
  /** Whether the command came from the controller's own `commands.read`. */
  mapped: boolean;
}

export function statusOf(object: KubeObject): Record<string, unknown> {
  const { status } = object as { status?: unknown };
  return isRecord(status) ? status : {};
}

/**
 * Interprets a stored object for its controller. It never throws: if the author's functions do, the view is `invalid`.
 * `knownFingerprint` comes from an earlier view of this very object, and saves hashing it again.
 */
export function observe(controller: CompiledController, stored: KubeObject, knownFingerprint?: string): ResourceView {
  const { object: resource, invalid: specError } = parseObject(controller.resource, stored);
  const sizeFault = findSizeFault(stored);
  const invalid = sizeFault ?? specError;
  const { generation, deletionTimestamp, annotations, labels } = stored.metadata;
  const { selector, filter, fingerprint, commands, cleanUpUnmatched } = controller.options;
  const view: ResourceView = {
    resource,
    fingerprint: String(generation),
    invalid: invalid === undefined ? undefined : new Stall(sizeFault ? "TooLarge" : "InvalidSpec", invalid),
    generation,
    matches: matchesSelector(selector, labels),
    deleting: deletionTimestamp !== undefined,
    paused: annotations?.[PAUSED_ANNOTATION] === "true",
    command: controller.durable ? (statusOf(stored).command ?? undefined) : undefined,
    messages: hasMailbox(controller.resource) ? readMailbox(stored).filter(({ outcome }) => !outcome) : undefined,
    messageRefusal: controller.durable
      ? undefined
      : "Its controller keeps no checkpoint in status, and so takes no messages.",
    mapped: false,
  };
  const callOption = (name: string, use: () => void): void => {
    try {
      use();
    } catch (error) {
      view.invalid ??= new Stall("MachineError", `The controller's ${name} failed: ${messageOf(error)}`, error);
    }
  };

  // An invalid object counts as passing the filter. Otherwise a bad edit would stop its machine, or start its clean-up.
  if (filter && !invalid) callOption("filter", () => (view.matches &&= Boolean(filter(resource))));
  view.deleting ||= !view.matches && cleanUpUnmatched === true;
  callOption("fingerprint", () => {
    if (fingerprint) {
      view.fingerprint = knownFingerprint ?? hashFingerprint(fingerprint, resource);
      view.versionedFingerprint = describeVersionedFingerprint(controller.resource, fingerprint, stored);
    } else if (generation === undefined) throw new Error(`it has none, and ${stored.kind} has no generation`);
  });
  if (view.command === undefined && commands) {
    view.mapped = true;
    callOption("commands.read", () => (view.command = withoutSender(commands.read(resource))));
  }
  return view;
}

/** Interprets an object that has an invalid edit as if the API server had refused the edit and kept `lastValid`. */
export function observeWithoutEdit(
  controller: CompiledController,
  stored: KubeObject,
  lastValid: KubeObject,
  view: ResourceView,
): ResourceView {
  const { [OVERSIZED_ANNOTATION]: _fault, ...others } = stored.metadata.annotations ?? {};
  const annotations = Object.keys(others).length > 0 ? others : undefined;
  const metadata = { ...stored.metadata, annotations, generation: lastValid.metadata.generation };
  const earlier = observe(controller, { ...lastValid, metadata, status: statusOf(stored) } as KubeObject);
  if (earlier.invalid) return view;
  return { ...earlier, generation: view.generation, refusedEdit: earlier.deleting ? undefined : view.invalid };
}

/** The admission policy checks `by` only in `status.command` and the mailbox, so one from another field proves nothing. */
function withoutSender(command: unknown): unknown {
  return isRecord(command) && "by" in command ? { ...command, by: undefined } : command;
}
