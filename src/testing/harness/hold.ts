import type { Kind } from "../../resource/object.ts";
import type { Hold } from "../cluster.ts";
import type { TaskMock } from "./task-mocks.ts";
import type { Harness } from "./harness.ts";
import type { Turns } from "./turns.ts";

/** Puts a gate before a task, and returns the verbs that open it. */
export function holdOf(rig: Harness, turns: Turns, kind: Kind, task: TaskMock["task"]): Hold {
  const waiting = new Set<() => boolean>();
  let open: () => void;
  const role: TaskMock = { kind, task, gate: { opened: new Promise((resolve) => (open = resolve)), waiting } };
  const name = `the task ${rig.casting.add(role, rig.controllers)}`;
  const answer = (verb: string, run?: TaskMock["run"]): Promise<void> =>
    turns.verb(`${verb} ${name}`, () => {
      if (!role.gate) throw new Error(`The hold on ${name} has ended already. Hold or replace it again.`);
      Object.assign(role, { run, gate: undefined });
      open();
      return rig.settle();
    });
  const isReached = (): true | undefined => [...waiting].some((isWaiting) => isWaiting()) || undefined;
  return {
    reached: (wait = {}) =>
      turns.verb(`wait for ${name}`, async () => {
        await turns.await(isReached, wait, `No ${kind.kind} has begun ${name}`);
      }),
    finish: (output) => answer("finish", () => output),
    fail: (error) => answer("fail", () => Promise.reject(error)),
    release: () => answer("release"),
  };
}
