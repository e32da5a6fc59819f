import { Pod } from "../../../resource/built-in.ts";
import type { PodState } from "../pod-state.ts";
import type { ListObjects } from "../sync.ts";
import type { LoopbackRange } from "./loopback-range.ts";
import { PodWorker, type PodWorkerOptions } from "./pod-worker.ts";
import { VolumeStore } from "./volumes.ts";

interface PodRunnerOptions extends Omit<PodWorkerOptions, "volumes"> {
  range: LoopbackRange;
  folder: string;
  list: ListObjects;
}

/** Keeps a worker and an address for each Pod that is bound to a node. */
export class PodRunner {
  readonly #options: PodRunnerOptions & PodWorkerOptions;
  readonly #workers: Map<string, PodWorker> = new Map();
  /** The free addresses. One that is given back is used last, so that a new Pod does not get an old one's clients. */
  readonly #free: string[];

  constructor(options: PodRunnerOptions) {
    this.#options = { ...options, volumes: new VolumeStore(options.folder, options.list) };
    this.#free = [...options.range.podAddresses];
  }

  /** Starts and stops Pods until they match those in the cluster. */
  update(): void {
    const bound = this.#options.list(Pod).filter(({ spec }) => spec?.nodeName);
    const uids = new Set(bound.map(({ metadata }) => metadata.uid));
    for (const [uid, worker] of this.#workers) {
      if (uids.has(uid)) continue;
      // A Pod that is deleted with no grace period is gone before its process is.
      void worker.stop();
      if (worker.isActive) continue;
      this.#workers.delete(uid);
      this.#free.push(worker.address);
    }
    for (const pod of bound) (this.#workers.get(pod.metadata.uid) ?? this.#addWorker(pod)).update(pod);
    this.#options.volumes.prune(this.#workers.keys());
  }

  inspect({ metadata }: Pod): { address: string; state: PodState | undefined } | undefined {
    return this.#workers.get(metadata.uid);
  }

  /** The Pods that have a process at present. */
  listRunning(): { pod: Pod; address: string }[] {
    return [...this.#workers.values()].filter(({ state }) => state?.type === "running");
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#workers.values()].map((worker) => worker.stop()));
  }

  #addWorker(pod: Pod): PodWorker {
    const address = this.#free.shift();
    if (!address) throw new Error(`No address is left for the Pod ${pod.metadata.name}. Delete Pods that have ended.`);
    const worker = new PodWorker(pod, address, this.#options);
    this.#workers.set(pod.metadata.uid, worker);
    return worker;
  }
}
