import { z } from "zod";
import { type Crd, toCrd } from "../resource/crd.ts";
import { type Compiled, DOMAIN } from "./controller.ts";
import { leavesOf, type Node, pathOf, takes, transitionsOf } from "./nodes.ts";

const ANNOTATION: string = `${DOMAIN}/chart`;
/** All of an object's annotations may take 256 KiB, and `kubectl apply` repeats this one, escaped, in its own. */
const SIZE_LIMIT = 64 * 1024;

const outlineSchema = z.object({
  format: z.literal(1),
  finalizer: z.string().optional(),
  commands: z.array(z.string()),
  /** In document order. The root's path is empty. */
  states: z.array(
    z.object({
      path: z.string(),
      cleanUp: z.literal(true).optional(),
      transitions: z.array(
        z.object({ event: z.string(), guard: z.string().optional(), shields: z.literal(true).optional() }),
      ),
    }),
  ),
});

/** What a chart waits for in each state. It travels in the CRD, so that tools need no controller's code. */
export type Outline = z.infer<typeof outlineSchema>;

/** The controller's CRD, with the outline of its chart. */
export function crdOf(controller: Compiled): Crd {
  const text = JSON.stringify(outlineOf(controller));
  return toCrd(controller.resource, Buffer.byteLength(text) <= SIZE_LIMIT ? { [ANNOTATION]: text } : undefined);
}

/** The outline in a CRD's annotations, if there is one that can be read. */
export function outlineIn(annotations: Record<string, string> | undefined): Outline | undefined {
  try {
    return outlineSchema.parse(JSON.parse(annotations?.[ANNOTATION] ?? ""));
  } catch {
    return undefined;
  }
}

export function outlineOf({ chart, commands, finalizer }: Compiled): Outline {
  const stateOf = (node: Node): Outline["states"][number] => ({
    path: pathOf(node),
    cleanUp: chart.cleanUp.has(node) || undefined,
    transitions: transitionsOf(node)
      .filter(({ eventType }) => !eventType.startsWith("xstate."))
      .map((transition) => ({
        event: transition.eventType || "always",
        guard: guardOf(transition.guard),
        shields: takes(transition) ? undefined : true,
      })),
  });
  return {
    format: 1,
    finalizer: chart.handlesDeletion ? finalizer : undefined,
    commands: Object.keys(commands),
    states: [...chart.nodes.values()].map(stateOf),
  };
}

/** A guard in words. XState's `and`, `or` and `not` are functions of those names that list their operands. */
function guardOf(guard: unknown, nested: boolean = false): string | undefined {
  if (typeof guard !== "function") {
    return typeof guard === "object" ? (guard as { type: string }).type : (guard as string | undefined);
  }
  const operands = (guard as { guards?: unknown[] }).guards?.map((operand) => guardOf(operand, true));
  if (!operands) return "its guard";
  if (guard.name === "not") return `not ${operands[0]}`;
  return nested ? `(${operands.join(` ${guard.name} `)})` : operands.join(` ${guard.name} `);
}

export function isInCleanUp(outline: Outline, state: unknown): boolean {
  return leavesOf(state).some((leaf) => lineageIn(outline, leaf).some(({ cleanUp }) => cleanUp));
}

/** The state with this path and all above it, innermost first. */
function lineageIn({ states }: Outline, leaf: string): Outline["states"] {
  return states.filter(({ path }) => path === "" || `${leaf}.`.startsWith(`${path}.`)).reverse();
}

/** How a state value takes an event: `true`, the names of the guards that it depends on, or not at all. */
export function acceptance(outline: Outline, state: unknown, event: string): true | string[] | undefined {
  // In the order in which a state tries them.
  const descriptors = outline.commands.includes(event) ? [event, "*"] : [event];
  const guards = new Set<string>();
  for (const leaf of leavesOf(state)) {
    const candidates = lineageIn(outline, leaf).flatMap(({ transitions }) =>
      descriptors.flatMap((descriptor) => transitions.filter((transition) => transition.event === descriptor)),
    );
    for (const { guard, shields } of candidates) {
      if (guard === undefined && shields) break;
      if (guard === undefined) return true;
      if (!shields) guards.add(guard);
    }
  }
  return guards.size > 0 ? [...guards] : undefined;
}
