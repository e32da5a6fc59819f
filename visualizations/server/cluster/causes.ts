import { findFault } from "../../../src/analysis/describe/cause.ts";
import { judgeHealth } from "../../../src/analysis/describe/explain.ts";
import type { DisplayedHealth } from "../../../src/analysis/describe/object-summary.ts";
import { shorten } from "../../../src/resource/errors.ts";
import { hashJson } from "../../../src/resource/formats/json-hash.ts";
import { type ClusterContext, LONGEST_CAUSE } from "./context.ts";
import { type Fleet, type FleetMember, isTroubled } from "./fleet.ts";

export interface TroubledMember {
  fleet: Fleet;
  member: FleetMember;
  fault: Fault;
}

/** The objects that are in trouble for one cause. */
export interface Cause {
  health: DisplayedHealth;
  pattern: string;
  objects: TroubledMember[];
}

interface Fault {
  text: string;
  /** The text without its numbers and ids. */
  pattern: string;
  /** The same, and without the words that name the object or its namespace. */
  anonymous: string;
}

const WORD = /[\p{L}\p{N}_]+(?:[-.][\p{L}\p{N}_]+)*/gu;
/** A 403 and a 500 are different causes, unlike two addresses or two durations. */
const HTTP_ERROR = /^[45]\d\d$/;
const BLANK = "…";
const NO_CONTROLLER = "No controller responds.";
const UNANSWERED: Fault = { text: NO_CONTROLLER, pattern: NO_CONTROLLER, anonymous: NO_CONTROLLER };

/** A member is replaced when its object changes, so its fault is worked out once. */
const faults = new WeakMap<FleetMember, Fault>();

/**
 * Groups all objects that are in trouble. Two have the same cause if their messages differ only in numbers, ids and
 * the objects' own names.
 */
export function groupByCause(context: ClusterContext): Cause[] {
  const byPattern = new Map<string, Cause>();
  for (const fleet of context.listFleets()) {
    const options = context.getExplainOptions(fleet);
    for (const member of fleet.listMembers()) {
      const health = judgeHealth(member.summary, options);
      if (!isTroubled(health)) continue;
      const fault = health === "unanswered" ? UNANSWERED : getFault(fleet, member);
      findOrAdd(byPattern, health, fault.pattern).objects.push({ fleet, member, fault });
    }
  }
  // An object may happen to be named like a word of its message. Others that have the same message show that.
  const causes = new Map<string, Cause>();
  for (const { health, pattern, objects } of byPattern.values()) {
    const anonymous = objects[0]?.fault.anonymous ?? pattern;
    const agree = objects.every(({ fault }) => fault.anonymous === anonymous);
    const cause = findOrAdd(causes, health, agree ? anonymous : pattern);
    for (const object of objects) cause.objects.push(object);
  }
  return [...causes.values()];
}

export function identifyCause({ health, pattern }: Cause): string {
  return hashJson([health, pattern], 10);
}

/** The message of these objects, with an ellipsis for each word in which they differ. */
export function formatCause(objects: readonly TroubledMember[]): string {
  const [first = "", ...others] = new Set(objects.map(({ fault }) => fault.text));
  const words = first.match(WORD) ?? [];
  const differing = new Set<number>();
  for (const other of others) {
    other.match(WORD)?.forEach((word, index) => word !== words[index] && differing.add(index));
  }
  let index = 0;
  return first.replace(WORD, (word) => (differing.has(index++) ? BLANK : word));
}

function findOrAdd(causes: Map<string, Cause>, health: DisplayedHealth, pattern: string): Cause {
  const key = `${health} ${pattern}`;
  const cause = causes.get(key) ?? { health, pattern, objects: [] };
  causes.set(key, cause);
  return cause;
}

function getFault(fleet: Fleet, member: FleetMember): Fault {
  const known = faults.get(member);
  if (known) return known;
  const text = shorten(findFault(member.summary, fleet.tree), LONGEST_CAUSE);
  const pattern = text.replace(WORD, (word) => (/\d/.test(word) && !HTTP_ERROR.test(word) ? BLANK : word));
  const names = [member.name, member.namespace ?? member.name].map((name) => `-${name.replaceAll(".", "-")}-`);
  const isOwn = (word: string): boolean => names.some((name) => `-${word.replaceAll(".", "-")}-`.includes(name));
  const fault = { text, pattern, anonymous: pattern.replace(WORD, (word) => (isOwn(word) ? BLANK : word)) };
  faults.set(member, fault);
  return fault;
}
