import { existsSync, readFileSync } from "node:fs";
import type { Line } from "./operator.ts";

export function readJournal(file: string): Line[] {
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
  return lines.slice(0, -1).map((line) => JSON.parse(line) as Line);
}

/**
 * `reruns` are attempts of a task whose result was known to be stored, or that had another `runId` than the first.
 * `repeats` are the attempts that "at least once" allows.
 */
export function audit(lines: readonly Line[]): { tasks: number; repeats: number; reruns: Line[] } {
  const highest = new Map<string, number>();
  const runIds = new Map<string, string | undefined>();
  const reruns: Line[] = [];
  let attempts = 0;
  for (const line of lines) {
    const { event, uid, finished, task, runId } = line;
    const known = highest.get(uid) ?? 0;
    highest.set(uid, Math.max(known, finished));
    if (event !== "start") continue;
    attempts++;
    const run = `${uid} ${finished} ${task}`;
    if (!runIds.has(run)) runIds.set(run, runId);
    if (finished < known || runIds.get(run) !== runId) reruns.push(line);
  }
  return { tasks: runIds.size, repeats: attempts - runIds.size, reruns };
}

/** The most attempts of a task that were at work at once. One that was killed has no known end, and is not counted. */
export function countMostAtOnce(lines: readonly Line[], task: string): number {
  const started = new Map<string, number>();
  const changes = lines.map(() => 0);
  for (const [index, line] of lines.entries()) {
    if (line.task !== task) continue;
    const attempt = `${line.pid} ${line.runId}`;
    const start = started.get(attempt);
    if (line.event === "start") started.set(attempt, index);
    else if (start !== undefined) [changes[start], changes[index]] = [1, -1];
  }
  let [now, most] = [0, 0];
  for (const change of changes) most = Math.max(most, (now += change));
  return most;
}
