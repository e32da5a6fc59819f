import { again, type TaskArgs } from "kubactor";
import type { Claim } from "../resource.ts";
import type { Launch, Runner } from "../runners/runner.ts";
import {
  decode,
  encode,
  GRACE_PERIOD,
  type StepRequest,
  hashRequest,
  type StepResult,
  type StepName,
  type LockWindow,
} from "../step/protocol.ts";
import type { StateStore } from "./state-store.ts";

/** How the operator runs steps, as set by its flags. */
export interface TerraformSettings {
  runner: Runner;
  namespacePrefix: string;
  /** How many milliseconds one step may take. */
  timeout: number;
  /** How many claims may apply at once. By default there is no limit. */
  maxApplies?: number | undefined;
  gitCa?: string | undefined;
  binary?: string | undefined;
}

/** The part of a step's request that the task supplies. */
export type StepParameters = Pick<StepRequest, "inputs" | "commit" | "pins" | "newSource" | "planHash" | "mayOwn">;

/** A run that ended without storing a result. It can have changed something only if it had `begun`. */
export interface LostRun {
  begun: boolean;
  why: string;
}

export type Waiting = ReturnType<typeof again>;

/** A claim's last run, as recorded in its Secret `run`. A claim has only one, whatever happens to its checkpoint. */
interface StepRun extends Launch {
  /** The process that took the request. It is absent until the step has begun. */
  holder: { host: string } | undefined;
  result: StepResult | undefined;
  /** How the run ended, if it ended without a result. */
  lost?: string;
}

/** These steps change no infrastructure, so they may be stopped and repeated. */
const HARMLESS: readonly StepName[] = ["init", "plan", "drift", "recover"];
const REPEAT = "-again";
const REMEMBERED_WINDOWS = 20;

/**
 * Starts and follows the runs of one claim's steps. Each call reads the stored state of the run, does the next thing
 * and returns. Finding a run again after a restart is therefore the same as waiting for it, and a slow run does not
 * count against the limit of concurrent tasks.
 */
export class RunManager {
  readonly #store: StateStore;
  readonly #args: TaskArgs<Claim>;
  readonly #settings: TerraformSettings;

  constructor(args: TaskArgs<Claim>, settings: TerraformSettings, store: StateStore) {
    this.#args = args;
    this.#settings = settings;
    this.#store = store;
  }

  /** Starts the step, or checks on it if it has been started. `getParameters` is called only just before a start. */
  async run(
    step: StepName,
    getParameters: () => Promise<StepParameters>,
  ): Promise<{ result: StepResult } | { lost: LostRun } | { waiting: Waiting }> {
    const { runId, kube, resource } = this.#args;
    const { runner, timeout, gitCa, binary } = this.#settings;
    const last = await this.pollLastRun();
    if (last && "waiting" in last) {
      const { run } = last;
      const obstacle = run.request.runId === runId && !run.holder ? await runner.findObstacle?.(run, kube) : undefined;
      // The error shows in the claim's conditions. The runtime retries the task, which goes on waiting for this run.
      if (obstacle) throw new Error(obstacle);
      return last;
    }

    let name = `${step}-${runId}`;
    if (last?.request.runId === runId) {
      if (last.result) return { result: last.result };
      const lost = { begun: last.holder !== undefined, why: last.lost ?? "Nothing is left of it." };
      const neverStarted = !lost.begun && last.lost === undefined;
      const repeatable = lost.begun && HARMLESS.includes(step) && last.request.name === name;
      if (!neverStarted && !repeatable) return { lost };
      name = neverStarted ? last.request.name : name + REPEAT;
    }

    const parameters = await getParameters();
    if (!runner.hasCapacity()) return { waiting: again(1000) };
    await this.#store.prepare();
    const startedAt = Date.now();
    const windows = last ? listLockWindows(last, startedAt) : [];
    const request: StepRequest = {
      ...parameters,
      step,
      runId,
      name,
      key: this.#store.key,
      claim: `tfc/${resource.metadata.name} -n ${resource.metadata.namespace}`,
      startedAt,
      deadline: startedAt + timeout,
      windows,
      gitCa,
      binary,
    };
    const encoded = encode(request);
    await this.#store.write("run", { order: encoded, holder: null, result: null });
    await runner.start(this.#createLaunch(request, encoded), kube);
    return { waiting: again(250) };
  }

  /**
   * Returns the claim's last run if it has ended, and `waiting` while any of its processes is alive. It also stops a
   * run that is past its deadline, or a harmless one whose task the machine has left.
   */
  async pollLastRun(): Promise<StepRun | { waiting: Waiting; run: StepRun } | undefined> {
    const { runId, kube } = this.#args;
    const { runner } = this.#settings;
    const run = (await this.#store.exists()) ? await this.#read() : undefined;
    if (!run || run.result) return run;
    const liveness = await runner.liveness(run, kube);
    if (liveness !== "running") {
      // The run may have stored its result between the read above and its end.
      const final = await this.#read();
      return final && { ...final, lost: liveness === "absent" ? undefined : liveness.ended };
    }

    const { request } = run;
    const overdue = Date.now() - request.deadline;
    const abandoned = request.runId !== runId && HARMLESS.includes(request.step);
    if (abandoned || overdue > 0) await runner.stop(run, kube, overdue > 2 * GRACE_PERIOD);
    return { waiting: again(Math.min(5000, 250 + Math.max(0, Date.now() - request.startedAt) / 20)), run };
  }

  async #read(): Promise<StepRun | undefined> {
    const data = await this.#store.read("run");
    const request = decode<StepRequest>(data?.order);
    return (
      request && {
        ...this.#createLaunch(request, data?.order),
        holder: decode(data?.holder),
        result: decode(data?.result),
      }
    );
  }

  #createLaunch(request: StepRequest, encoded: string | undefined): Launch {
    const { namespace, names } = this.#store;
    return { namespace, request, args: [namespace, names.run, hashRequest(encoded)] };
  }
}

/** Lists the runs that may have left the state locked. Only a successful apply or destroy shows that none has. */
function listLockWindows({ request, holder, result }: StepRun, now: number): LockWindow[] {
  const harmless = HARMLESS.includes(request.step);
  if (result && !result.failure && !harmless) return [];
  const mayHaveLocked = holder && !(result && harmless);
  const own = mayHaveLocked
    ? [{ host: holder.host, from: request.startedAt, to: Math.min(now, request.deadline + 2 * GRACE_PERIOD) }]
    : [];
  return [...request.windows, ...own].slice(-REMEMBERED_WINDOWS);
}
