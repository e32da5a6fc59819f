import type { IconName } from "./icons.tsx";

// A chart as it is drawn. Coordinates are absolute, in pixels.

export interface Point {
  x: number;
  y: number;
}

export interface Rectangle extends Point {
  width: number;
  height: number;
}

/** A task or a transition, in words. */
export interface Line {
  icon: IconName;
  text: string;
  /** In brackets, beside the text or, if that would be too wide, `below` it. */
  guard?: string | undefined;
  below?: boolean;
  /** All of it, since the text and the guard may be cut short. */
  title: string;
  /** Of a transition: see `keyOf`. */
  key?: string;
}

export interface Box extends Rectangle {
  path: string;
  name: string;
  shape: "state" | "final" | "history" | "group" | "parallel" | "region";
  /** Its tags, and the like. */
  notes: string[];
  /** Its tasks, and the transitions that lead nowhere else. */
  lines: Line[];
}

export interface Arrow {
  points: Point[];
  /** The paths of its ends. An arrow to an initial state has no source. */
  source: string | undefined;
  target: string;
  label?: (Rectangle & { lines: Line[] }) | undefined;
}

export interface Scene {
  title: string;
  width: number;
  height: number;
  /** Outer ones first. */
  boxes: Box[];
  arrows: Arrow[];
}

/** Names the transition at `index` among those of a state. */
export function keyOf(path: string, index: number): string {
  return `${index}:${path}`;
}
