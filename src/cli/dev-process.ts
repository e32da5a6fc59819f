import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { Subject } from "rxjs";
import type { Charted } from "../../visualizations/server/kinds.ts";
import type { ReportedStep } from "../../visualizations/server/cluster/unstored-steps.ts";
import type { ControlPlane } from "../testing/control-plane/control-plane.ts";

/** Between asking a worker to end and killing it. */
const WORKER_PATIENCE = 5000;

/** What is heard of a worker. Its first message says that its CRDs are installed. */
export type News = { type: "installed"; kinds: Charted[] } | { type: "step"; step: ReportedStep } | { type: "ended" };

/** The controllers' process. A reload is thus a real restart, which every machine must survive anyway. */
export class Worker {
  readonly news: Subject<News> = new Subject();
  readonly #plane: ControlPlane;
  readonly #args: () => readonly string[];
  #child: ChildProcess | undefined;
  #closed: boolean = false;

  constructor(plane: ControlPlane, args: () => readonly string[]) {
    this.#plane = plane;
    this.#args = args;
  }

  /** Resolves to whether the new process got as far as installing its CRDs. If not, it has said why. */
  async restart(): Promise<boolean> {
    await this.#end();
    if (this.#closed) return false;
    const child = fork(
      process.argv[1] as string,
      ["dev-worker", "--graceful-shutdown-timeout", "2s", ...this.#args()],
      {
        env: { ...process.env, KUBECONFIG: this.#plane.kubeconfig },
        // In a process group of its own, so that Ctrl-C reaches it once, through us.
        detached: true,
      },
    );
    this.#child = child;
    child.on("message", (news: News) => this.news.next(news)).on("exit", () => this.news.next({ type: "ended" }));
    return Promise.race([once(child, "message").then(() => true), once(child, "exit").then(() => false)]);
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#end();
  }

  async #end(): Promise<void> {
    const child = this.#child;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    const impatience = setTimeout(() => child.kill("SIGKILL"), WORKER_PATIENCE);
    if (!child.killed) child.kill("SIGTERM");
    await once(child, "exit");
    clearTimeout(impatience);
  }
}
