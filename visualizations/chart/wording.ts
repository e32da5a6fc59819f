import type { OutlineTransition } from "../../src/core/outline/format.ts";
import type { OutlineNode, OutlineTree } from "../../src/core/outline/tree.ts";
import { formatExactDuration } from "../../src/analysis/describe/format-duration.ts";
import type { IconName } from "./icons.tsx";
import { keyOf, type Line } from "./scene.ts";

const LONGEST = 40;
/** The most characters that an event and its guard may take side by side. */
const ONE_LINE = 24;

/** A transition that does something, and where it leads. */
export interface Worded {
  line: Line;
  targets: readonly string[];
}

/** One line of text that any format can hold, and short enough to draw. */
export function clipped(text: string, limit: number = LONGEST): string {
  const characters = Array.from(text.slice(0, 2 * limit + 2).replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\uFFFE\uFFFF]/gu, " "));
  return characters.length > limit ? `${characters.slice(0, limit - 1).join("")}…` : characters.join("");
}

export function notesOf({ tags = [], cleanUp, type }: OutlineNode): string[] {
  return [
    ...(type === "parallel" || type === "final" ? [type] : []),
    ...tags.slice(0, 4),
    ...(cleanUp ? ["clean-up"] : []),
  ].map((note) => clipped(note, 20));
}

export function tasksOf({ tasks = [] }: OutlineNode): Line[] {
  return tasks.map(({ name, stream }) => ({
    icon: stream ? "stream" : "task",
    text: clipped(name),
    title: clipped(`${stream ? "Listens to" : "Runs"} ${name}`, 300),
  }));
}

export function transitionsOf(tree: OutlineTree, state: OutlineNode): Worded[] {
  const guarded = new Set<string>();
  return (state.transitions ?? []).flatMap((transition, index) => {
    const cause = `${transition.on} ${transition.name}`;
    const condition = transition.guard ?? (guarded.has(cause) ? "else" : undefined);
    guarded.add(cause);
    if (transition.shields) return [];
    const [icon, words] = causeOf(tree, state, transition);
    const text = clipped(words);
    const guard = condition && `[${clipped(condition)}]`;
    const line: Line = {
      icon,
      text,
      guard,
      below: guard !== undefined && text.length + guard.length > ONE_LINE,
      title: clipped(condition ? `${words} [${condition}]` : words, 300),
      key: keyOf(state.path, index),
    };
    return { line, targets: transition.targets ?? [] };
  });
}

function causeOf(
  { outline }: OutlineTree,
  { tasks = [] }: OutlineNode,
  { on, name = "" }: OutlineTransition,
): [IconName, string] {
  switch (on) {
    case "always":
      return ["always", "always"];
    case "final":
      return ["done", "finished"];
    case "after":
      return ["after", `after ${/^\d+(\.\d+)?$/.test(name) ? formatExactDuration(Number(name)) : name}`];
    case "event":
      if (outline.commands.some((command) => command.name === name)) return ["command", name];
      return [/^(resource|dependents)\./.test(name) ? "held" : "event", name];
    default:
      return [on === "snapshot" ? "stream" : on, tasks.length > 1 ? `${name} ${on}` : on];
  }
}
