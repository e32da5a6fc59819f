import type { Kind } from "../../../resource/object.ts";
import type { Hold } from "../../cluster.ts";
import type { TaskMock } from "../tasks/task-mocks.ts";
import type { Harness } from "../harness.ts";
import type { CallRunner } from "./call-runner.ts";

/** Makes the attempts of a task wait, and returns the `Hold` with which the test ends that wait. */
export function holdTask(
  harness: Pick<Harness, "mocks" | "controllers" | "settle">,
  calls: CallRunner,
  kind: Kind,
  task: TaskMock["task"],
): Hold {
  const waiting = new Set<() => boolean>();
  let end: () => void;
  const mock: TaskMock = { kind, task, hold: { ended: new Promise((resolve) => (end = resolve)), waiting } };
  const name = `the task ${harness.mocks.add(mock, harness.controllers)}`;
  const endHold = (verb: string, run?: TaskMock["run"]): Promise<void> =>
    calls.run(`${verb} ${name}`, () => {
      if (!mock.hold) throw new Error(`The hold on ${name} has ended already. Hold or replace it again.`);
      Object.assign(mock, { run, hold: undefined });
      end();
      return harness.settle();
    });
  const isReached = (): true | undefined => [...waiting].some((isWaiting) => isWaiting()) || undefined;
  return {
    reached: (wait = {}) =>
      calls.run(`wait for ${name}`, async () => {
        await calls.waitFor(isReached, wait, `No ${kind.kind} has begun ${name}`);
      }),
    finish: (output) => endHold("finish", () => output),
    fail: (error) => endHold("fail", () => Promise.reject(error)),
    release: () => endHold("release"),
  };
}
