import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { Subject } from "rxjs";
import type { ChartedKind } from "../../../visualizations/server/kinds.ts";
import type { ReportedStep } from "../../../visualizations/server/cluster/unstored-steps.ts";
import type { LocalControlPlane } from "../../testing/control-plane/control-plane.ts";

/** Milliseconds between SIGTERM and SIGKILL. */
const KILL_DELAY = 5000;

/**
 * A message from the worker process, or the notice that it has ended. The first message says that the CRDs are
 * installed.
 */
export type WorkerMessage =
  { type: "installed"; kinds: ChartedKind[] } | { type: "step"; step: ReportedStep } | { type: "ended" };

/**
 * The child process in which `dev` runs the controllers. A reload is thus a real restart, which every machine must
 * survive anyway.
 */
export class WorkerProcess {
  readonly messages: Subject<WorkerMessage> = new Subject();
  readonly #plane: LocalControlPlane;
  readonly #args: () => readonly string[];
  #child: ChildProcess | undefined;
  #closed: boolean = false;

  constructor(plane: LocalControlPlane, args: () => readonly string[]) {
    this.#plane = plane;
    this.#args = args;
  }

  /**
   * Starts a new process, and resolves to whether it got as far as installing its CRDs. If it did not, it has printed
   * why.
   */
  async restart(): Promise<boolean> {
    await this.#end();
    if (this.#closed) return false;
    const child = fork(
      process.argv[1] as string,
      ["dev-worker", "--graceful-shutdown-timeout", "2s", ...this.#args()],
      {
        env: { ...process.env, KUBECONFIG: this.#plane.kubeconfig },
        // The child gets a process group of its own, so that Ctrl-C reaches it only once, through this process.
        detached: true,
      },
    );
    this.#child = child;
    child
      .on("message", (message: WorkerMessage) => this.messages.next(message))
      .on("exit", () => this.messages.next({ type: "ended" }));
    return Promise.race([once(child, "message").then(() => true), once(child, "exit").then(() => false)]);
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#end();
  }

  async #end(): Promise<void> {
    const child = this.#child;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    const killTimer = setTimeout(() => child.kill("SIGKILL"), KILL_DELAY);
    if (!child.killed) child.kill("SIGTERM");
    await once(child, "exit");
    clearTimeout(killTimer);
  }
}
