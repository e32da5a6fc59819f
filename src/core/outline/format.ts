import { gunzipSync, gzipSync } from "node:zlib";
import { z } from "zod";
import { describeIssues, messageOf } from "../../resource/errors.ts";
import { isRecord } from "../../resource/object.ts";
import { parseSelector } from "../../resource/selector.ts";
import { toJson } from "../checkpoint/json.ts";

export const CHART_ANNOTATION = "kubactor.dev/chart";
export const OUTLINE_FORMAT = 1;

// Anyone who may edit a CRD controls this input, so everything that makes a drawing expensive is limited.
const LIMITS = { states: 2000, transitions: 5000, depth: 24, operands: 200 } as const;
/** The limits for the states inside the regions of operands. They are higher, since a large graph hides those states. */
const OPERAND_LIMITS = { states: 8000, transitions: 16_000 } as const;
/** An object's annotations may take 256 KiB in all, and `kubectl apply` adds an escaped copy of this one to its own. */
const ANNOTATION_BYTES = 96 * 1024;
const UNCOMPRESSED_BYTES = 4 * 1024 * 1024;

const flag = z.literal(true).optional();
const kind = z.object({ apiVersion: z.string(), kind: z.string() });

const transitionSchema = z.object({
  /** `done`, `error` and `snapshot` are an invoke's, `after` is a timer's, and `final` is a state's own `onDone`. */
  on: z.enum(["event", "done", "error", "snapshot", "after", "always", "final"]),
  /** The name of the event, task or delay. */
  name: z.string().optional(),
  guard: z.string().optional(),
  targets: z.array(z.string()).optional(),
  /** The transition does not take its event, and only hides the handlers of ancestors. */
  shields: flag,
  refusal: z.string().optional(),
});

const stateSchema = z.object({
  path: z.string(),
  type: z.enum(["parallel", "final", "history", "deep history"]).optional(),
  /** The path of the state's initial child. */
  initial: z.string().optional(),
  description: z.string().optional(),
  tags: z.array(z.string()).optional(),
  /** What `status.phase` says here, if not the top-level state's name. */
  phase: z.string().optional(),
  cleanUp: flag,
  /** Present if the state is the region of an operand. It names the sibling regions that must finish first. */
  waitsFor: z.array(z.string()).max(LIMITS.operands).optional(),
  /**
   * A `stream` is a callback or an observable. `child` is the kind that a task from `Resource.child` waits for, and
   * `permit` is the name of the permit that one from `Resource.permit` asks for.
   */
  tasks: z
    .array(z.object({ name: z.string(), stream: flag, child: z.string().optional(), permit: z.string().optional() }))
    .optional(),
  /** The machines that the state invokes. `id` is the child's in a checkpoint, and `src` is its name among `actors`. */
  invokes: z.array(z.object({ name: z.string(), id: z.string(), src: z.string() })).optional(),
  /**
   * A timer that repeats `quietly` does so through `idempotent` states, so its stored deadline is not renewed. A
   * `computed` delay comes from a function. A `schedule` is an invoke of `Resource.schedule`, whose `onDone` is an `after`.
   */
  timers: z
    .array(
      z.object({ name: z.string(), repeats: z.enum(["stored", "quietly"]).optional(), computed: flag, schedule: flag }),
    )
    .optional(),
  transitions: z.array(transitionSchema).optional(),
});

const commandSchema = z.object({
  name: z.string(),
  description: z.string().optional(),
  /** Absent if the command takes no data. */
  data: z.object({ required: z.boolean(), schema: z.record(z.string(), z.unknown()) }).optional(),
});

const machineSchema = z.object({
  /** The names among `actors` that lead from the controller's own machine to this one. */
  names: z.array(z.string()).min(1).max(LIMITS.depth),
  states: z.array(stateSchema).min(1),
});

const outlineSchema = z.object({
  format: z.literal(OUTLINE_FORMAT),
  controller: z.string(),
  kind: z.string(),
  version: z.int(),
  finalizer: z.string().optional(),
  /** The controller keeps its checkpoints in memory. */
  memory: flag,
  /** The controller has a selector or a filter, so it may not serve every object of its kind. */
  narrowed: flag,
  /** The label selector, in the syntax of kubectl's `-l`. */
  selector: z.string().optional(),
  owns: z.array(kind).max(64),
  watches: z.array(kind).max(64),
  /** The kinds to which the controller may send commands. */
  sends: z.array(kind).max(64).optional(),
  commands: z.array(commandSchema).max(256),
  /** All states in document order. The first is the root, whose path is empty. */
  states: z.array(stateSchema).min(1),
  /** The machines that can be invoked or spawned, each after its parent. */
  machines: z.array(machineSchema).max(256).optional(),
});

/** A chart as plain data. It is stored in an annotation of the CRD, so that tools do not need the controller's code. */
export type Outline = z.infer<typeof outlineSchema>;
export type OutlineState = z.infer<typeof stateSchema>;
export type OutlineTransition = z.infer<typeof transitionSchema>;
export type OutlineCommand = z.infer<typeof commandSchema>;

/**
 * Writes the CRD's annotation. A large outline is compressed, and one that is too large even then is left out. Both
 * have `omitted`, the size of the JSON, so that a reader that cannot decompress says why it has no chart.
 */
export function formatOutline(outline: Outline): string {
  const text = JSON.stringify(outline);
  const size = Buffer.byteLength(text);
  if (size <= ANNOTATION_BYTES) return text;
  const gzip = size <= UNCOMPRESSED_BYTES ? gzipSync(text, { level: 9 }).toString("base64") : undefined;
  const fits = gzip !== undefined && gzip.length <= ANNOTATION_BYTES;
  return JSON.stringify({ format: OUTLINE_FORMAT, omitted: size, gzip: fits ? gzip : undefined });
}

/** Parses the CRD's annotation. If that is not a valid outline, it throws a message that can end a sentence. */
export function parseOutline(text: string): Outline {
  let value = parseBoundedJson(text);
  if (isRecord(value) && typeof value.gzip === "string") value = parseBoundedJson(decompress(value.gzip));
  if (isRecord(value) && typeof value.omitted === "number") {
    throw new Error(`the chart takes ${Math.ceil(value.omitted / 1024)} KiB, too much for an annotation`);
  }
  if (isRecord(value) && typeof value.format === "number" && value.format > OUTLINE_FORMAT) {
    throw new Error(`it has format ${value.format}, from a newer kubactor`);
  }
  const parsed = outlineSchema.safeParse(value);
  if (!parsed.success) throw new Error(describeIssues("chart", parsed.error));
  const { states, machines = [] } = parsed.data;
  const charts = [states, ...machines.map((machine) => machine.states)];
  checkSize(charts.flat());
  charts.forEach(checkPaths);
  checkMachineNames(machines.map(({ names }) => names));
  parseSelector(parsed.data.selector ?? "");
  return parsed.data;
}

function parseBoundedJson(text: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    toJson(value, "it");
    return value;
  } catch (error) {
    throw new Error(`it is not usable JSON (${messageOf(error)})`);
  }
}

function decompress(base64: string): string {
  try {
    return gunzipSync(Buffer.from(base64, "base64"), { maxOutputLength: UNCOMPRESSED_BYTES }).toString();
  } catch (error) {
    throw new Error(`it is not gzip data of at most ${UNCOMPRESSED_BYTES / 1024 / 1024} MiB (${messageOf(error)})`);
  }
}

/** The limits apply to the states of all machines together, since they are drawn together. */
function checkSize(states: readonly OutlineState[]): void {
  const operands = new Set(states.flatMap(({ path, waitsFor }) => (waitsFor ? path : [])));
  const isInOperand = ({ path }: OutlineState): boolean => operands.has(path.slice(0, path.lastIndexOf(".")));
  const [ordinary, inOperands] = [states.filter((state) => !isInOperand(state)), states.filter(isInOperand)];
  checkCounts(ordinary, LIMITS, "");
  checkCounts(inOperands, OPERAND_LIMITS, " in its operands");
  const depth = states.reduce((deepest, { path }) => Math.max(deepest, path.split(".").length), 0);
  if (depth > LIMITS.depth) throw new Error(`the chart has ${depth} levels, over the limit of ${LIMITS.depth}`);
}

function checkCounts(
  states: readonly OutlineState[],
  limits: Record<"states" | "transitions", number>,
  where: string,
): void {
  const transitions = states.flatMap((state) => state.transitions ?? []);
  const targets = transitions.flatMap((transition) => transition.targets ?? []);
  const counts = { states: states.length, transitions: Math.max(transitions.length, targets.length) };
  for (const what of ["states", "transitions"] as const) {
    if (counts[what] <= limits[what]) continue;
    throw new Error(`the chart has ${counts[what]} ${what}${where}, over the limit of ${limits[what]}`);
  }
}

function checkPaths(states: readonly OutlineState[]): void {
  const targets = states.flatMap(({ transitions = [] }) =>
    transitions.flatMap((transition) => transition.targets ?? []),
  );
  const paths = new Set(states.map(({ path }) => path));
  if (states[0]?.path !== "" || paths.size < states.length) {
    throw new Error("its states must begin with the root, and no two may have one path");
  }
  const unknown = [...targets, ...states.flatMap(({ initial }) => initial ?? [])].find((path) => !paths.has(path));
  if (unknown !== undefined) throw new Error(`it leads to a state that it lacks, "${unknown.slice(0, 80)}"`);
}

function checkMachineNames(machines: readonly string[][]): void {
  const seen = new Set(["[]"]);
  for (const names of machines) {
    if (seen.has(JSON.stringify(names)) || !seen.has(JSON.stringify(names.slice(0, -1)))) {
      throw new Error("each child machine must come after its parent, and no two may have one name");
    }
    seen.add(JSON.stringify(names));
  }
}
