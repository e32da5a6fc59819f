import type { Observable } from "rxjs";
import type { ChartFinding, DevProblem } from "../../../visualizations/protocol/diagnostics.ts";
import type { LocalControllers } from "../../../visualizations/server/cluster/controller-monitor.ts";
import type { Liveness } from "../../analysis/describe/liveness.ts";
import type { WorkerMessage } from "./worker-process.ts";

const RUNNING: Liveness = { is: "running", evidence: "The controller is running under kubactor dev." };
const RELOADING: Liveness = { is: "unknown", evidence: "The controllers are being reloaded." };

/** What the visualizer is told about the controllers and the examples of `kubactor dev`. */
export class DevStatus implements LocalControllers {
  readonly #examples: { readonly problems: readonly DevProblem[] };
  #findings: ReadonlyMap<string, readonly ChartFinding[]> = new Map();
  #isRunning: boolean = false;
  /** It stays through a reload, until the controllers have started again. */
  #failure: DevProblem | undefined;

  constructor(messages: Observable<WorkerMessage>, examples: { readonly problems: readonly DevProblem[] }) {
    this.#examples = examples;
    messages.subscribe((message) => {
      if (message.type === "step") return;
      this.#isRunning = message.type === "installed";
      if (message.type === "ended") this.#failure = message.problem ?? this.#failure;
      else [this.#failure, this.#findings] = [undefined, new Map(message.findings)];
    });
  }

  get problems(): readonly DevProblem[] {
    return [...(this.#failure ? [this.#failure] : []), ...this.#examples.problems];
  }

  find(controller: string): ReturnType<LocalControllers["find"]> {
    const findings = this.#findings.get(controller);
    return findings && { findings, liveness: this.#liveness };
  }

  get #liveness(): Liveness {
    if (!this.#failure) return this.#isRunning ? RUNNING : RELOADING;
    const { file, line } = this.#failure;
    const cause = file === undefined ? "" : ` because of an error at ${file}:${line}`;
    return { is: "stopped", evidence: `The controller is not running${cause}.` };
  }
}
