import type { OutlineTransition } from "../../src/core/outline/format.ts";
import { type OutlineNode, type OutlineTree, toChartPath } from "../../src/core/outline/tree.ts";
import { formatExactDuration } from "../../src/analysis/describe/format-duration.ts";
import type { IconName } from "./icons.tsx";
import { transitionKey, type TextLine } from "./shapes.ts";

const LONGEST = 40;
/** The most characters that an event and its guard may take side by side. */
const ONE_LINE = 24;

/** The label of a transition, and the states to which it leads. */
export interface TransitionLabel {
  transition: OutlineTransition;
  line: TextLine;
  targets: readonly string[];
}

/** Makes a text into one line that is short enough to draw, with no character that SVG or Mermaid cannot hold. */
export function clip(text: string, limit: number = LONGEST): string {
  const characters = Array.from(text.slice(0, 2 * limit + 2).replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\uFFFE\uFFFF]/gu, " "));
  return characters.length > limit ? `${characters.slice(0, limit - 1).join("")}…` : characters.join("");
}

export function listNotes({ tags = [], cleanUp, type }: OutlineNode): string[] {
  return [
    ...(type === "parallel" || type === "final" ? [type] : []),
    ...tags.slice(0, 4),
    ...(cleanUp ? ["clean-up"] : []),
  ].map((note) => clip(note, 20));
}

/** Labels what a state invokes: tasks, child resources, permits, schedules and child machines. */
export function labelTasks({ tasks = [], timers = [], invokes = [] }: OutlineNode): TextLine[] {
  return [
    ...tasks.map(labelTask),
    ...timers
      .filter(({ schedule }) => schedule)
      .map(({ name }) => createLine("schedule", `schedule ${name}`, `Waits for the next occurrence of ${name}`)),
    ...invokes.map(({ name, src }) =>
      createLine("machine", name === src ? name : `${name}: ${src}`, `Runs the child machine ${src}`),
    ),
  ];
}

function labelTask({ name, stream, child, permit }: NonNullable<OutlineNode["tasks"]>[number]): TextLine {
  if (permit !== undefined) {
    return createLine(
      "lock",
      `permit ${permit}`,
      `Waits for the permit ${permit}, and holds it until the state is left`,
    );
  }
  return child === undefined
    ? createLine(stream ? "stream" : "task", name, `${stream ? "Listens to" : "Runs"} ${name}`)
    : createLine("child", `${name}: ${child}`, `Applies the ${child} of ${name}, and waits until it is ready`);
}

/** Labels what belongs to a whole machine: the machines that it may spawn, and the kinds to which it sends. */
export function labelMachine({ outline, names, states, machines }: OutlineTree): TextLine[] {
  const invoked = new Set([...states.values()].flatMap(({ invokes = [] }) => invokes.map(({ src }) => src)));
  const sends = names.length === 0 ? (outline.sends ?? []) : [];
  return [
    ...[...machines.keys()]
      .filter((src) => !invoked.has(src))
      .map((src) => createLine("machine", `spawns ${src}`, `May spawn the child machine ${src}`)),
    ...sends.map(({ kind }) => createLine("send", `sends to ${kind}`, `May send commands to a ${kind}`)),
  ];
}

function createLine(icon: IconName, text: string, title: string): TextLine {
  return { icon, text: clip(text), title: clip(title, 300) };
}

/** Labels a state's transitions. One that only refuses an event, or hides it from an outer state, is left out. */
export function labelTransitions(tree: OutlineTree, state: OutlineNode): TransitionLabel[] {
  const guarded = new Set<string>();
  return (state.transitions ?? []).flatMap((transition, index) => {
    const cause = `${transition.on} ${transition.name}`;
    const condition = transition.guard ?? (guarded.has(cause) ? "else" : undefined);
    guarded.add(cause);
    if (transition.shields) return [];
    const [icon, words] = labelTrigger(tree, state, transition);
    const text = clip(words);
    const guard = condition && `[${clip(condition)}]`;
    const line: TextLine = {
      icon,
      text,
      guard,
      below: guard !== undefined && text.length + guard.length > ONE_LINE,
      title: clip(condition ? `${words} [${condition}]` : words, 300),
      key: transitionKey(toChartPath(tree, state.path), index),
    };
    return { transition, line, targets: transition.targets ?? [] };
  });
}

function labelTrigger(
  { outline }: OutlineTree,
  { tasks = [], timers = [], invokes = [] }: OutlineNode,
  { on, name = "" }: OutlineTransition,
): [IconName, string] {
  const permit = on === "done" ? tasks.find((task) => task.name === name)?.permit : undefined;
  if (permit !== undefined) return ["done", tasks.length + invokes.length > 1 ? `${permit} granted` : "granted"];
  switch (on) {
    case "always":
      return ["always", "always"];
    case "final":
      return ["done", "finished"];
    case "after":
      if (timers.some((timer) => timer.name === name && timer.schedule)) return ["schedule", `${name} due`];
      return ["after", `after ${/^\d+(\.\d+)?$/.test(name) ? formatExactDuration(Number(name)) : name}`];
    case "event":
      if (outline.commands.some((command) => command.name === name)) return ["command", name];
      return [isHeldEvent(name) ? "held" : "event", name];
    default:
      return [on === "snapshot" ? "stream" : on, tasks.length + invokes.length > 1 ? `${name} ${on}` : on];
  }
}

export function isHeldEvent(name: string): boolean {
  return /^(resource|dependents)\./.test(name);
}
