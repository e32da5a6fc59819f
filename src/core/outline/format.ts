import { z } from "zod";
import { describeIssues, messageOf } from "../../resource/errors.ts";
import { isRecord } from "../../resource/object.ts";
import { parseSelector } from "../../resource/selector.ts";
import { toJson } from "../checkpoint/json.ts";

export const CHART_ANNOTATION = "kubactor.dev/chart";
export const OUTLINE_FORMAT = 1;

// Whoever may edit a CRD chooses what is read here, so all that sets the cost of a drawing is bounded.
const LIMITS = { states: 2000, transitions: 5000, depth: 24 } as const;

const flag = z.literal(true).optional();
const kind = z.object({ apiVersion: z.string(), kind: z.string() });

const transitionSchema = z.object({
  /** `done`, `error` and `snapshot` are a task's, `after` is a timer's, and `final` is a state's own `onDone`. */
  on: z.enum(["event", "done", "error", "snapshot", "after", "always", "final"]),
  /** Of the event, task or delay. */
  name: z.string().optional(),
  guard: z.string().optional(),
  targets: z.array(z.string()).optional(),
  /** It takes nothing, and only hides the handlers above it. */
  shields: flag,
  refusal: z.string().optional(),
});

const stateSchema = z.object({
  path: z.string(),
  type: z.enum(["parallel", "final", "history", "deep history"]).optional(),
  /** The path of the child that it starts in. */
  initial: z.string().optional(),
  description: z.string().optional(),
  tags: z.array(z.string()).optional(),
  /** What `status.phase` says here, if not the top-level state's name. */
  phase: z.string().optional(),
  cleanUp: flag,
  /** A `stream` is a callback or an observable. */
  tasks: z.array(z.object({ name: z.string(), stream: flag })).optional(),
  /** One that repeats `quietly` does so in laps, so that its stored deadline is not renewed. A `computed` delay is a function. */
  timers: z
    .array(z.object({ name: z.string(), repeats: z.enum(["stored", "quietly"]).optional(), computed: flag }))
    .optional(),
  transitions: z.array(transitionSchema).optional(),
});

const commandSchema = z.object({
  name: z.string(),
  description: z.string().optional(),
  /** Absent if it takes none. */
  data: z.object({ required: z.boolean(), schema: z.record(z.string(), z.unknown()) }).optional(),
});

const outlineSchema = z.object({
  format: z.literal(OUTLINE_FORMAT),
  controller: z.string(),
  kind: z.string(),
  version: z.int(),
  finalizer: z.string().optional(),
  /** Its checkpoints are never stored. */
  memory: flag,
  /** A selector or a filter keeps it from some objects of its kind. */
  narrowed: flag,
  /** As kubectl's `-l` takes it. */
  selector: z.string().optional(),
  owns: z.array(kind).max(64),
  watches: z.array(kind).max(64),
  commands: z.array(commandSchema).max(256),
  /** In document order. The first is the root, whose path is empty. */
  states: z.array(stateSchema).min(1),
});

/** A chart as data. It travels in the CRD, so that tools need no controller's code. */
export type Outline = z.infer<typeof outlineSchema>;
export type OutlineState = z.infer<typeof stateSchema>;
export type OutlineTransition = z.infer<typeof transitionSchema>;
export type OutlineCommand = z.infer<typeof commandSchema>;

/** Reads the annotation. Throws the reason, as the end of a sentence, if it holds no sound outline. */
export function parseOutline(text: string): Outline {
  let value: unknown;
  try {
    value = JSON.parse(text);
    toJson(value, "it");
  } catch (error) {
    throw new Error(`it is not usable JSON (${messageOf(error)})`);
  }
  if (isRecord(value) && typeof value.omitted === "number") {
    throw new Error(`the chart takes ${Math.ceil(value.omitted / 1024)} KiB, too much for an annotation`);
  }
  if (isRecord(value) && typeof value.format === "number" && value.format > OUTLINE_FORMAT) {
    throw new Error(`it has format ${value.format}, from a newer kubactor`);
  }
  const parsed = outlineSchema.safeParse(value);
  if (!parsed.success) throw new Error(describeIssues("chart", parsed.error));
  checkStates(parsed.data.states);
  parseSelector(parsed.data.selector ?? "");
  return parsed.data;
}

function checkStates(states: readonly OutlineState[]): void {
  const transitions = states.flatMap((state) => state.transitions ?? []);
  const targets = transitions.flatMap((transition) => transition.targets ?? []);
  const counts = {
    states: states.length,
    transitions: Math.max(transitions.length, targets.length),
    depth: states.reduce((deepest, { path }) => Math.max(deepest, path.split(".").length), 0),
  };
  for (const [what, limit] of Object.entries(LIMITS) as [keyof typeof LIMITS, number][]) {
    const size = what === "depth" ? `${counts.depth} levels` : `${counts[what]} ${what}`;
    if (counts[what] > limit) throw new Error(`the chart has ${size}, over the limit of ${limit}`);
  }
  const paths = new Set(states.map(({ path }) => path));
  if (states[0]?.path !== "" || paths.size < states.length) {
    throw new Error("its states must begin with the root, and no two may have one path");
  }
  const unknown = [...targets, ...states.flatMap(({ initial }) => initial ?? [])].find((path) => !paths.has(path));
  if (unknown !== undefined) throw new Error(`it leads to a state that it lacks, "${unknown.slice(0, 80)}"`);
}
