import { createHash } from "node:crypto";
import { messageOf } from "../../resource/errors.ts";
import { stringifyJson } from "../../resource/formats/json-text.ts";
import { findSizeFault, isRecord, type KubeObject, OVERSIZED_ANNOTATION } from "../../resource/object.ts";
import { parseObject } from "../../resource/resource.ts";
import { matchesSelector } from "../../resource/selector.ts";
import { type CompiledController, PAUSED_ANNOTATION } from "../controller.ts";
import { toJson } from "../checkpoint/json.ts";
import { Stall } from "./stall.ts";

/** What an object means to its controller. */
export interface ResourceView {
  /** With its spec parsed, unless that is `invalid`. */
  resource: KubeObject;
  fingerprint: string;
  invalid: Stall | undefined;
  /** Why the latest edit cannot be used, if `resource` has the last valid spec in its place. */
  refusedEdit?: Stall | undefined;
  /** Of the stored object, also if `resource` is at an earlier one. */
  generation: number | undefined;
  /** It passes the controller's selector and filter. */
  matches: boolean;
  /** It is being deleted, or does not match a controller that cleans up such objects. */
  deleting: boolean;
  paused: boolean;
  command: unknown;
  /** Whether the command came from the controller's own `commands.read`. */
  mapped: boolean;
}

export function statusOf(object: KubeObject): Record<string, unknown> {
  const { status } = object as { status?: unknown };
  return isRecord(status) ? status : {};
}

/** Never throws: if the author's functions do, the object is `invalid`. */
export function observe(controller: CompiledController, stored: KubeObject): ResourceView {
  const { object: resource, invalid: misfit } = parseObject(controller.resource, stored);
  const sizeFault = findSizeFault(stored);
  const invalid = sizeFault ?? misfit;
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
    mapped: false,
  };
  const ask = (name: string, use: () => void): void => {
    try {
      use();
    } catch (error) {
      view.invalid ??= new Stall("MachineError", `The controller's ${name} failed: ${messageOf(error)}`, error);
    }
  };

  // What cannot be judged still matches: the other answer would stop its machine, or set off clean-up.
  if (filter && !invalid) ask("filter", () => (view.matches &&= Boolean(filter(resource))));
  view.deleting ||= !view.matches && cleanUpUnmatched === true;
  ask("fingerprint", () => {
    if (fingerprint) view.fingerprint = hashOf(fingerprint(resource));
    else if (generation === undefined) throw new Error(`it has none, and ${stored.kind} has no generation`);
  });
  if (view.command === undefined && commands) {
    view.mapped = true;
    ask("commands.read", () => (view.command = commands.read(resource)));
  }
  return view;
}

/** The view of an object with an invalid edit, as if the API server had refused that and kept `lastValid`. */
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

function hashOf(value: unknown): string {
  // An absent label in a list is as good as null here, though a context would refuse it.
  const text = JSON.stringify(toJson(JSON.parse(stringifyJson([value])), "the result"));
  return createHash("sha256").update(text).digest("base64url").slice(0, 16);
}
