import { setTimeout as delay } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Client } from "../../../kube/client/client.ts";
import type { Pod } from "../../../resource/built-in.ts";
import { messageOf } from "../../../resource/errors.ts";
import { annotationOf, hasEnded, type PodState } from "../pod-state.ts";
import { resolveCommands } from "./command.ts";
import { listProbedContainers, probe } from "./probe.ts";
import { References } from "./references.ts";
import type { PodContext, RunPod } from "./run-pod.ts";
import type { VolumeStore } from "./volumes.ts";

export interface PodWorkerOptions {
  runPod: RunPod;
  client: Client;
  volumes: VolumeStore;
  onChange(this: void): void;
}

interface Exit {
  exitCode: number;
  message?: string;
}

/** The exit code that container runtimes give to a container that they cannot start. */
const START_ERROR = 128;
const PROBE_PERIOD = 100;
/** A ready Pod turns unready when so many probes in a row have failed, unless its probe says otherwise. */
const FAILURE_THRESHOLD = 3;
const FIRST_BACKOFF = 100;
const LONGEST_BACKOFF = 2000;

/** Runs one Pod through `runPod`, probes it, and restarts it by its `restartPolicy`. */
export class PodWorker {
  readonly address: string;
  pod: Pod;
  readonly #options: PodWorkerOptions;
  /** Undefined while the stand-in decides the state. */
  #state: PodState | undefined;
  #starts: number = 0;
  /** Whether `runPod` has declined the Pod, or it has ended for good. */
  #isOver: boolean = false;
  #run: { stop: AbortController; done: Promise<void> } | undefined;

  constructor(pod: Pod, address: string, options: PodWorkerOptions) {
    this.pod = pod;
    this.address = address;
    this.#options = options;
  }

  get state(): PodState | undefined {
    const state = this.#state;
    return state?.type === "running" && annotationOf(this.pod) === "unready" ? { ...state, isReady: false } : state;
  }

  get isActive(): boolean {
    return this.#run !== undefined;
  }

  /** Starts or stops the Pod's process, as the latest version of the Pod asks. */
  update(pod: Pod): void {
    this.pod = pod;
    const isFailed = (annotationOf(pod) ?? "unready") !== "unready";
    if (pod.metadata.deletionTimestamp || hasEnded(pod) || isFailed) return void this.stop();
    if (this.#run || this.#isOver) return;
    const stop = new AbortController();
    this.#state = { type: "waiting", reason: "ContainerCreating", restarts: this.#starts };
    const done = this.#keepRunning(stop.signal).then((last) => {
      this.#run = undefined;
      this.#setState(last);
    });
    this.#run = { stop, done };
  }

  async stop(): Promise<void> {
    this.#run?.stop.abort();
    await this.#run?.done;
  }

  get #restarts(): number {
    return Math.max(0, this.#starts - 1);
  }

  #setState(state: PodState | undefined): void {
    if (state && isDeepStrictEqual(state, this.#state)) return;
    this.#state = state;
    this.#options.onChange();
  }

  /** Resolves to the Pod's last state, or to `undefined` if the stand-in is to decide that. */
  async #keepRunning(signal: AbortSignal): Promise<PodState | undefined> {
    for (let backoff = FIRST_BACKOFF; !signal.aborted; backoff = Math.min(2 * backoff, LONGEST_BACKOFF)) {
      const context = await this.#prepare(signal).catch((error: unknown) => {
        const message = messageOf(error);
        this.#setState({ type: "waiting", reason: "CreateContainerConfigError", message, restarts: this.#starts });
      });
      if (context && !signal.aborted) {
        const exit = await this.#runOnce(context);
        if (exit && signal.aborted && !this.pod.metadata.deletionTimestamp) break;
        const policy = this.pod.spec?.restartPolicy;
        if (!exit || signal.aborted || policy === "Never" || (policy === "OnFailure" && exit.exitCode === 0)) {
          this.#isOver = true;
          return exit && { type: "terminated", ...exit, restarts: this.#restarts };
        }
        const message = exit.message ?? `It exited with code ${exit.exitCode}.`;
        this.#setState({ type: "waiting", reason: "CrashLoopBackOff", message, restarts: this.#restarts });
      }
      await delay(backoff, undefined, { signal }).catch(() => {});
    }
    return undefined;
  }

  async #prepare(signal: AbortSignal): Promise<PodContext> {
    const pod = this.#copyPod();
    const references = new References(this.#options.client, pod);
    const volumes = await this.#options.volumes.prepare(pod, references, this.#starts > 0);
    return { address: this.address, volumes, signal, command: await resolveCommands(pod, volumes, references) };
  }

  async #runOnce(context: PodContext): Promise<Exit | undefined> {
    const ended = new AbortController();
    this.#starts++;
    try {
      const running = this.#options.runPod(this.#copyPod(), context);
      if (running) void this.#keepProbing(ended.signal);
      const exitCode = await running;
      if (exitCode === undefined) return undefined;
      // Node gives `null` as the code of a process that a signal has ended.
      if (Number.isInteger(exitCode)) return { exitCode };
      return { exitCode: START_ERROR, message: `runPod resolved to ${String(exitCode)}, which is not an exit code.` };
    } catch (error) {
      return { exitCode: START_ERROR, message: messageOf(error) };
    } finally {
      ended.abort();
    }
  }

  async #keepProbing(signal: AbortSignal): Promise<void> {
    const containers = listProbedContainers(this.pod);
    const threshold = containers[0]?.readinessProbe?.failureThreshold ?? FAILURE_THRESHOLD;
    this.#setState({ type: "running", isReady: containers.length === 0, restarts: this.#restarts });
    for (let failures = threshold; containers.length > 0 && !signal.aborted; ) {
      const results = await Promise.all(containers.map((container) => probe(container, this.address)));
      failures = results.every(Boolean) ? 0 : failures + 1;
      if (!signal.aborted) this.#setState({ type: "running", isReady: failures < threshold, restarts: this.#restarts });
      await delay(PROBE_PERIOD, undefined, { signal }).catch(() => {});
    }
  }

  /** The cached Pod is frozen, and may not show its address yet. */
  #copyPod(): Pod {
    return structuredClone({ ...this.pod, status: { ...this.pod.status, podIP: this.address } });
  }
}
