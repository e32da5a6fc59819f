import type { HistoryEntry } from "../../../core/checkpoint/checkpoint.ts";
import { type KubeObject, keyOf } from "../../../resource/object.ts";

/** The groups of findings by section, in the order in which they are printed. */
export const SECTIONS = {
  problem: ["unreadable", "invalid-spec", "stalled", "unserved", "lost", "refused", "missing-rights"],
  release: ["transitions", "edited", "started", "migrated", "no-rollback", "schema", "finalizers"],
  regardless: ["waiting", "restart", "paused", "stalled-already", "unchanged"],
  unchecked: ["not-read", "not-checked"],
} as const;

export type Section = keyof typeof SECTIONS;
export type Group = (typeof SECTIONS)[Section][number];

/** `machine` is the path of a child machine. */
export type PredictedTransition = Pick<HistoryEntry, "event" | "from" | "to"> & { machine?: string };

export interface PredictedTask {
  /** Such as `Applying/apply`, or `backup>Copying/copy` in a child machine. */
  task: string;
  /** It continues a run that the checkpoint has. */
  resumed?: true;
  /** It starts only when a permit has been granted. */
  awaitsPermit?: true;
}

/** One thing that would happen. */
export interface Statement {
  group: Group;
  message: string;
  transitions?: readonly PredictedTransition[];
  tasks?: readonly PredictedTask[];
}

/** A statement, with all the objects of one kind that it holds for. */
export interface Finding extends Statement {
  section: Section;
  kind: string | undefined;
  /** Each as `namespace/name`. It is empty if the statement is not about objects. */
  objects: string[];
}

/** Collects the findings of one preview. */
export class Report {
  /** How many objects were looked at. */
  objectCount: number = 0;
  readonly #findings: Map<string, { statement: Statement; kind: string | undefined; objects: Set<string> }> = new Map();

  add(statement: Statement, about?: Pick<KubeObject, "kind"> & Partial<Pick<KubeObject, "metadata">>): void {
    const key = JSON.stringify([statement, about?.kind]);
    const entry = this.#findings.get(key) ?? { statement, kind: about?.kind, objects: new Set() };
    if (about?.metadata) entry.objects.add(keyOf(about.metadata));
    this.#findings.set(key, entry);
  }

  /** Lists the findings by group, and within a group those with the most objects first. */
  listFindings(): Finding[] {
    const entries = [...this.#findings.values()].sort(
      (a, b) => b.objects.size - a.objects.size || (a.statement.message < b.statement.message ? -1 : 1),
    );
    return (Object.keys(SECTIONS) as Section[]).flatMap((section) =>
      SECTIONS[section].flatMap((group) =>
        entries
          .filter(({ statement }) => statement.group === group)
          .map(({ statement, kind, objects }) => ({ section, ...statement, kind, objects: [...objects].sort() })),
      ),
    );
  }
}

/** It is 1 if something would stall or be lost, and else 2 if objects that matter could not be read. */
export function toExitCode(findings: readonly Finding[]): 0 | 1 | 2 {
  if (findings.some(({ section }) => section === "problem")) return 1;
  return findings.some(({ group }) => group === "not-read") ? 2 : 0;
}
