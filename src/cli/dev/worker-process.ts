import { type ChildProcess, fork } from "node:child_process";
import { filter, firstValueFrom, Subject } from "rxjs";
import type { ChartFinding, DevProblem } from "../../../visualizations/protocol/diagnostics.ts";
import type { ChartedKind } from "../../../visualizations/server/kinds.ts";
import type { ReportedStep } from "../../../visualizations/server/cluster/unstored-steps.ts";
import type { LocalControlPlane } from "../../testing/control-plane/control-plane.ts";

/** Milliseconds between SIGTERM and SIGKILL. */
const KILL_DELAY = 5000;

/** The CRDs are installed, and the controllers are starting. */
interface Installed {
  type: "installed";
  kinds: ChartedKind[];
  findings: [controller: string, open: ChartFinding[]][];
}

/** What the worker process sends to `dev`. It sends `failed` as it exits, unless a signal kills it. */
export type WorkerReport = Installed | { type: "step"; step: ReportedStep } | { type: "failed"; problem: DevProblem };

/** News of the worker process. If it has ended without being asked to, `problem` says why. */
export type WorkerMessage =
  Exclude<WorkerReport, { type: "failed" }> | { type: "ended"; problem: DevProblem | undefined };

/**
 * The child process in which `dev` runs the controllers. A reload is thus a real restart, which every machine must
 * survive anyway.
 */
export class WorkerProcess {
  readonly messages: Subject<WorkerMessage> = new Subject();
  readonly #plane: LocalControlPlane;
  readonly #args: () => readonly string[];
  #child: ChildProcess | undefined;
  /** Resolves once the end of that child has been announced. */
  #ended: Promise<unknown> | undefined;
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
    this.#ended = firstValueFrom(this.messages.pipe(filter(({ type }) => type === "ended")));
    let problem: DevProblem | undefined;
    child
      .on("message", (message: WorkerReport) => {
        if (message.type === "failed") problem = message.problem;
        else this.messages.next(message);
      })
      // Unlike "exit", this event comes after the child's last message.
      .on("close", (code, signal) => {
        problem ??= { subject: "controllers", message: `Their process ended with ${signal ?? `the code ${code}`}.` };
        this.messages.next({ type: "ended", problem: child.killed ? undefined : problem });
      });
    return (await firstValueFrom(this.messages)).type === "installed";
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#end();
  }

  async #end(): Promise<void> {
    const child = this.#child;
    if (!child) return;
    const killTimer = setTimeout(() => child.kill("SIGKILL"), KILL_DELAY);
    if (!child.killed) child.kill("SIGTERM");
    await this.#ended;
    clearTimeout(killTimer);
  }
}
