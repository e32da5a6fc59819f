import type { Pod } from "../../../resource/built-in.ts";

/** What `runPod` gets beside the Pod. */
export interface PodContext {
  /** The Pod's own loopback address, which is also its `status.podIP`. Listen only on this. */
  readonly address: string;
  /** The folder of each volume, by the volume's name. */
  readonly volumes: Readonly<Record<string, string>>;
  /** Aborts when the Pod is deleted or made to fail, or the control plane stops. */
  readonly signal: AbortSignal;
  /**
   * Gives the command line and environment of the container of that name, or else of the first. `args` is its `command`
   * followed by its `args`. References are resolved, and mount paths are replaced by their folders.
   */
  command(this: void, container?: string): { args: string[]; env: Record<string, string> };
}

/**
 * Really runs a Pod, and resolves to its exit code. It is called again if the Pod's `restartPolicy` says so. With
 * `undefined`, the Pod is left to the stand-in. An error counts as the exit code 128.
 */
export type RunPod = (pod: Pod, context: PodContext) => Promise<number | undefined> | undefined;
