import { statusOf } from "../../core/step/observe.ts";
import { ApiError } from "../../kube/errors.ts";
import { isRecord, type Kind, type KubeObject, type ObjectName } from "../../resource/object.ts";
import type { Fault } from "../harness/faults.ts";
import type { ObjectDraft } from "./examples.ts";
import type { Life } from "./life.ts";
import type { MoveKind } from "./options.ts";

/** One call of a made-up scenario. `purpose` tells, for example, an edit of a spec from one that tampers with a child. */
export type Move = { purpose: MoveKind | "create" | "fault" } & (
  | { method: "create"; kind: Kind; draft: ObjectDraft; example: ObjectDraft }
  | { method: "edit"; kind: Kind; name: ObjectName; patch: Record<string, unknown> }
  | { method: "delete"; kind: Kind; name: ObjectName }
  | { method: "send"; kind: Kind; name: ObjectName; command: string; data: unknown }
  | { method: "advance"; milliseconds: number }
  | { method: "inject"; fault: Fault }
  | { method: "restart" | "crash" }
);

/** A move would throw in a pasted scenario, through no fault of the controller. The life that has it is dropped. */
export class ImpossibleMove extends Error {}

/** Time passes only until this many timers have fired, since a day of polling would take minutes. */
const TIMERS_IN_A_MOVE = 10;

/**
 * Makes a move, and adds it to `made` as it turned out. A move that the server refuses, or whose object is missing,
 * changes nothing and is left out.
 */
export async function makeMove(life: Life, move: Move, made: Move[]): Promise<void> {
  if ("name" in move && !life.objects.get(move.kind, move.name)) return;
  const start = life.harness.clock.now();
  made.push(move);
  try {
    await call(life, move);
  } catch (error) {
    if (life.harness.hasFailed) throw error;
    if (move.method === "send" && !canDecide(life.objects.get(move.kind, move.name))) throw new ImpossibleMove();
    if (!(error instanceof ApiError && error.status < 500)) throw error;
    made.pop();
  } finally {
    if (move.method === "advance") made.splice(-1, 1, { ...move, milliseconds: life.harness.clock.now() - start });
  }
}

/** An object with no checkpoint, such as one that was paused before it had one, has nowhere to store a decision. */
function canDecide(object: KubeObject | undefined): boolean {
  return object !== undefined && !object.metadata.deletionTimestamp && statusOf(object).machine !== undefined;
}

async function call(life: Life, move: Move): Promise<unknown> {
  switch (move.method) {
    case "create":
      return life.create(move.kind, move.draft);
    case "edit":
      return life.edit(move.kind, move.name, move.patch);
    case "delete":
      return life.delete(move.kind, move.name);
    case "send":
      return life.send(move.kind, move.name, move.command, move.data);
    case "advance":
      return life.wait({ within: move.milliseconds, timers: TIMERS_IN_A_MOVE });
    case "inject":
      return life.inject(move.fault);
    default:
      return life[move.method]();
  }
}

/** Writes moves as the source of a scenario. Each kind is written as its name, which is how it is usually imported. */
export function formatScenario(moves: readonly Move[]): string {
  return ["async (cluster) => {", ...moves.map((move) => `  ${formatMove(move)};`), "}"].join("\n");
}

function formatMove(move: Move): string {
  if (move.method === "inject") return `cluster.inject(${formatValue(move.fault)})`;
  const kind = "kind" in move ? [move.kind.kind.replaceAll("-", "_")] : [];
  const name = "name" in move ? [move.name.namespace ? move.name : move.name.name] : [];
  return `await cluster.${move.method}(${[...kind, ...[...name, ...listArguments(move)].map(formatValue)].join(", ")})`;
}

function listArguments(move: Move): unknown[] {
  switch (move.method) {
    case "create":
      return [move.draft];
    case "edit":
      return [move.patch];
    case "send":
      return move.data === undefined ? [move.command] : [move.command, move.data];
    case "advance":
      return [move.milliseconds];
    default:
      return [];
  }
}

function formatValue(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(formatValue).join(", ")}]`;
  if (!isRecord(value)) return JSON.stringify(value);
  const members = Object.entries(value).map(([key, member]) => `${formatKey(key)}: ${formatValue(member)}`);
  return members.length > 0 ? `{ ${members.join(", ")} }` : "{}";
}

function formatKey(key: string): string {
  // In a literal, a plain `__proto__` would set the prototype.
  if (key === "__proto__") return `["${key}"]`;
  return /^[A-Za-z_$][\w$]*$/.test(key) ? key : JSON.stringify(key);
}
