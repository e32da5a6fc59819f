import type { SchedulerLike } from "rxjs";
import type { AnyEventObject } from "xstate";
import type { Task } from "../../core/chart/chart.ts";
import { orAbort, sleep } from "../../kube/time.ts";
import type { Kube } from "../../resource/kube.ts";
import type { KubeObject } from "../../resource/object.ts";
import { findAgainDelay, type TaskArgs, type Work } from "../../resource/task.ts";
import type { Replacement } from "../cluster.ts";
import type { Activity, Stint } from "./activity.ts";
import type { TaskMock } from "./task-mocks.ts";
import { never, type Strikes } from "./faults.ts";
import type { Journal } from "./journal.ts";

/** The process that an attempt belongs to. */
export interface WorkHost {
  readonly activity: Activity;
  readonly journal: Journal;
  readonly clock: SchedulerLike;
  readonly strikes: Strikes;
  readonly isDead: () => boolean;
  crash(): void;
  /** The signal as a task may hear it: a crash tells it nothing. */
  shield(signal: AbortSignal): AbortSignal;
}

type Args = TaskArgs<KubeObject>;
type Send = (event: AnyEventObject) => void;

/** A task's work, or what the test has put in its place, done so that the test knows when it rests and can kill it. */
export function watchedWork(host: WorkHost, task: Task, object: KubeObject, roles: readonly TaskMock[]): Work {
  const { work } = task;
  const place = (): string => `the task ${task.name} of ${host.journal.nameOf(object, object.metadata)}`;
  const crash = (): Promise<never> => {
    host.crash();
    return never();
  };
  const perform = (args: Args, stint: Stint, input: unknown, send: Send): unknown => {
    const given = argsFor(host, work, args, stint, send);
    const replacement = roles.find(({ run }) => run)?.run;
    return replacement ? replacement(given, input) : work.run(given, input, send);
  };

  if (work.type === "observable") {
    const run = (args: Args, input: unknown): unknown => {
      const stint = host.activity.begin(place, host.isDead);
      host.activity.end(stint);
      return host.isDead() ? { subscribe: () => undefined } : perform(args, stint, input, () => {});
    };
    return { ...work, run } as Work;
  }

  const run = async (args: Args, input: unknown, send: Send = () => {}): Promise<unknown> => {
    if (host.isDead()) return never();
    if (host.strikes("crash-before-task", place)) return crash();
    const stint = host.activity.begin(place, host.isDead);
    const attempt = async (): Promise<unknown> => {
      for (const { gate, run: replacement } of roles) {
        if (gate) await stint.move(() => waitAt(gate, host, args.signal, place));
        if (replacement) break;
      }
      host.journal.note(" ", () => `${place()} runs`);
      return perform(args, stint, input, send);
    };
    const [result] = await Promise.allSettled([attempt()]);
    // The clean-up of a callback in a dead process is still called, to end its real timers and sockets.
    if (work.type === "promise" || !host.isDead()) await stint.move(() => {});
    host.activity.end(stint);
    if (work.type === "promise" && !args.signal.aborted && host.strikes("crash-after-task", place)) return crash();
    if (result.status === "rejected") throw result.reason;
    const delay = findAgainDelay(result.value);
    if (delay !== undefined) host.journal.note(" ", () => `${place()} asks to run again in ${delay} ms`);
    return result.value;
  };
  return { ...work, run } as Work;
}

async function waitAt(
  { opened, waiting }: NonNullable<TaskMock["gate"]>,
  host: WorkHost,
  signal: AbortSignal,
  place: () => string,
): Promise<void> {
  host.journal.note(" ", () => `${place()} is held`);
  waiting.add(() => !signal.aborted && !host.isDead());
  await orAbort(opened, signal);
}

function argsFor(
  host: WorkHost,
  work: Work,
  args: Args,
  stint: Stint,
  sendBack: Send,
): Parameters<Replacement<KubeObject>>[0] {
  let signal = work.type === "promise" ? undefined : args.signal;
  return {
    get resource(): KubeObject {
      return args.resource;
    },
    get log(): Args["log"] {
      return args.log;
    },
    get signal(): AbortSignal {
      signal ??= host.shield(args.signal);
      return signal;
    },
    secrets: args.secrets,
    runId: args.runId,
    resumed: args.resumed,
    kube: {
      ...moves(args.kube, stint),
      unowned: moves(args.kube.unowned, stint),
      event: (event) => args.kube.event(event),
    },
    sleep: (delay) => stint.move(() => sleep(host.clock, delay, args.signal)),
    sendBack,
  };
}

function moves<T extends Kube | Kube["unowned"]>(methods: T, stint: Stint): T {
  const entries = Object.entries(methods) as [string, (...given: unknown[]) => unknown][];
  return Object.fromEntries(
    entries.map(([name, method]) => [name, (...given: unknown[]) => stint.move(() => method(...given))]),
  ) as T;
}
