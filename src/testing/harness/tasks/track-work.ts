import { Observable, type SchedulerLike } from "rxjs";
import type { AnyEventObject } from "xstate";
import type { Task } from "../../../core/chart/chart.ts";
import { orAbort, sleep } from "../../../kube/time.ts";
import type { Kube } from "../../../resource/kube.ts";
import type { KubeObject } from "../../../resource/object.ts";
import { findAgainDelay, type TaskArgs, type Work } from "../../../resource/task.ts";
import type { Replacement } from "../../cluster.ts";
import type { AttemptTracker, TrackedAttempt } from "./attempts.ts";
import type { TaskMock } from "./task-mocks.ts";
import { never, type FaultInjector } from "../faults.ts";
import type { TraceRecorder } from "../trace/recorder.ts";

/** The process that an attempt belongs to. */
export interface WorkHost {
  readonly attempts: AttemptTracker;
  readonly recorder: TraceRecorder;
  readonly clock: SchedulerLike;
  readonly injectFault: FaultInjector;
  readonly isDead: () => boolean;
  crash(): void;
  /** Returns a signal that follows `signal`, except in a crash: a real crash tells a task nothing. */
  hideCrash(signal: AbortSignal): AbortSignal;
}

type Args = TaskArgs<KubeObject>;
type SendBack = (event: AnyEventObject) => void;

/** How many milliseconds the faults `slow-start` and `slow-task` add to an attempt. */
const SLOWNESS = 2000;

/** Wraps a task's work, or the test's replacement, so that the harness knows when it is idle and can crash it. */
export function trackWork(host: WorkHost, task: Task, object: KubeObject, mocks: readonly TaskMock[]): Work {
  const { work } = task;
  const place = (): string => `the task ${task.name} of ${host.recorder.describeObject(object, object.metadata)}`;
  const crash = (): Promise<never> => {
    host.crash();
    return never();
  };
  const perform = (args: Args, attempt: TrackedAttempt, input: unknown, send: SendBack): unknown => {
    const given = buildTaskArgs(host, work, args, attempt, send);
    const replacement = mocks.find(({ run }) => run)?.run;
    return replacement ? replacement(given, input) : work.run(given, input, send);
  };

  if (work.type === "observable") {
    const run = (args: Args, input: unknown): unknown => {
      const attempt = host.attempts.begin(place, host.isDead);
      host.attempts.end(attempt);
      return host.isDead() ? { subscribe: () => undefined } : perform(args, attempt, input, () => {});
    };
    return { ...work, run } as Work;
  }

  const run = async (args: Args, input: unknown, send: SendBack = () => {}): Promise<unknown> => {
    if (host.isDead()) return never();
    if (host.injectFault("crash-before-task", place)) return crash();
    const attempt = host.attempts.begin(place, host.isDead);
    const isSlow = (fault: "slow-start" | "slow-task"): boolean =>
      work.type === "promise" && !host.isDead() && host.injectFault(fault, place);
    const delayAttempt = (): Promise<void> => attempt.runOperation(() => sleep(host.clock, SLOWNESS, args.signal));
    const runAttempt = async (): Promise<unknown> => {
      if (isSlow("slow-start")) await delayAttempt();
      for (const { hold, run: replacement } of mocks) {
        if (hold) await attempt.runOperation(() => waitWhileHeld(hold, host, args.signal, place));
        if (replacement) break;
      }
      host.recorder.note(" ", () => `${place()} runs`);
      return perform(args, attempt, input, send);
    };
    const [result] = await Promise.allSettled([runAttempt()]);
    // A callback in a crashed process must still return its clean-up, which ends its real timers and sockets.
    if (work.type === "promise" || !host.isDead()) await attempt.runOperation(() => {});
    // An attempt that is aborted meanwhile ends at once, and the runtime drops its result.
    if (!args.signal.aborted && isSlow("slow-task")) await delayAttempt().catch(() => {});
    host.attempts.end(attempt);
    if (work.type === "promise" && !args.signal.aborted && host.injectFault("crash-after-task", place)) return crash();
    if (result.status === "rejected") throw result.reason;
    const delay = findAgainDelay(result.value);
    if (delay !== undefined) host.recorder.note(" ", () => `${place()} asks to run again in ${delay} ms`);
    return result.value;
  };
  return { ...work, run } as Work;
}

async function waitWhileHeld(
  { ended, waiting }: NonNullable<TaskMock["hold"]>,
  host: WorkHost,
  signal: AbortSignal,
  place: () => string,
): Promise<void> {
  host.recorder.note(" ", () => `${place()} is held`);
  waiting.add(() => !signal.aborted && !host.isDead());
  await orAbort(ended, signal);
}

function buildTaskArgs(
  host: WorkHost,
  work: Work,
  args: Args,
  attempt: TrackedAttempt,
  sendBack: SendBack,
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
      signal ??= host.hideCrash(args.signal);
      return signal;
    },
    secrets: args.secrets,
    runId: args.runId,
    resumed: args.resumed,
    kube: {
      ...trackMethods(args.kube, attempt),
      unowned: trackMethods(args.kube.unowned, attempt),
      changes: (kind, options) => trackStream(args.kube.changes(kind, options), attempt),
      // Loading the package is real work, so only the start of the call is an operation.
      clientConfig: () => attempt.runOperation(() => {}).then(() => args.kube.clientConfig()),
      event: (event) => args.kube.event(event),
    },
    sleep: (delay) => attempt.runOperation(() => sleep(host.clock, delay, args.signal)),
    sendBack,
  };
}

/** Wraps each method, so that a call counts as waiting for the test and not as real work. */
function trackMethods<T extends Kube | Kube["unowned"]>(methods: T, attempt: TrackedAttempt): T {
  const entries = Object.entries(methods) as [string, (...given: unknown[]) => unknown][];
  return Object.fromEntries(
    entries.map(([name, method]) => [name, (...given: unknown[]) => attempt.runOperation(() => method(...given))]),
  ) as T;
}

/** Wraps a stream, so that a subscription counts as waiting for the test. In a crashed process it emits nothing more. */
function trackStream<T>(stream: Observable<T>, attempt: TrackedAttempt): Observable<T> {
  return new Observable((subscriber) => {
    const follow = (ended: () => void): void => {
      subscriber.add(ended);
      if (subscriber.closed) return;
      const subscription = stream.subscribe({
        next: (value) => attempt.isDead() || subscriber.next(value),
        error: (error: unknown) => attempt.isDead() || subscriber.error(error),
        complete: () => attempt.isDead() || subscriber.complete(),
      });
      subscriber.add(subscription);
    };
    void attempt.runOperation(() => new Promise<void>(follow));
  });
}
