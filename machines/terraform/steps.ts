import { again, type TaskArgs } from "kubactor";
import type { Claim } from "./resource.ts";
import type { Launch, Runner } from "./runners/runner.ts";
import { decode, encode, type Order, orderDigestOf, type Result, type StepName, type Window } from "./step/protocol.ts";
import { GRACE } from "./step/workshop.ts";
import type { Vault } from "./vault.ts";

export interface Settings {
  runner: Runner;
  namespacePrefix: string;
  /** In milliseconds. */
  timeout: number;
  gitCa?: string | undefined;
  binary?: string | undefined;
}

/** What to run, beyond the step's name. */
export type Assignment = Pick<Order, "inputs" | "commit" | "pins" | "newSource" | "planHash" | "mayOwn">;

/** A run that ended with no result. Only one that had `begun` can have done anything. */
export interface Lost {
  begun: boolean;
  why: string;
}

export type Waiting = ReturnType<typeof again>;

/** The last run of a claim, as its Secret tells. There is only ever one, whatever happens to the checkpoint. */
interface Run extends Launch {
  holder: { host: string } | undefined;
  result: Result | undefined;
  /** How it ended, if that was without a result. */
  lost?: string;
}

/** These change no infrastructure, so they may be stopped, and repeated. */
const HARMLESS: readonly StepName[] = ["init", "plan", "drift", "recover"];
const REPEAT = "-again";
const REMEMBERED_WINDOWS = 20;

/**
 * Runs the steps of one claim. Each call looks at how things stand and does the next thing, so finding a run again
 * after a restart is no different from waiting for it, and a slow run holds no slot.
 */
export class Steps {
  readonly vault: Vault;
  readonly #args: TaskArgs<Claim>;
  readonly #settings: Settings;

  constructor(args: TaskArgs<Claim>, settings: Settings, vault: Vault) {
    this.#args = args;
    this.#settings = settings;
    this.vault = vault;
  }

  /** `assign` is called only when a run is about to start. */
  async run(
    step: StepName,
    assign: () => Promise<Assignment>,
  ): Promise<{ result: Result } | { lost: Lost } | { waiting: Waiting }> {
    const { runId, kube, resource } = this.#args;
    const { runner, timeout, gitCa, binary } = this.#settings;
    const last = await this.lastRun();
    if (last && "waiting" in last) {
      const { run } = last;
      const obstacle = run.order.runId === runId && !run.holder ? await runner.findObstacle?.(run, kube) : undefined;
      // It shows in the claim's conditions, and the task is tried again, which goes on waiting for the same run.
      if (obstacle) throw new Error(obstacle);
      return last;
    }

    let name = `${step}-${runId}`;
    if (last?.order.runId === runId) {
      if (last.result) return { result: last.result };
      const lost = { begun: last.holder !== undefined, why: last.lost ?? "Nothing is left of it." };
      const neverStarted = !lost.begun && last.lost === undefined;
      const repeatable = lost.begun && HARMLESS.includes(step) && last.order.name === name;
      if (!neverStarted && !repeatable) return { lost };
      name = neverStarted ? last.order.name : name + REPEAT;
    }

    const assignment = await assign();
    if (!runner.hasRoom()) return { waiting: again(1000) };
    await this.vault.prepare();
    const startedAt = Date.now();
    const windows = last ? windowsAfter(last, startedAt) : [];
    const order: Order = {
      ...assignment,
      step,
      runId,
      name,
      key: this.vault.key,
      claim: `tfc/${resource.metadata.name} -n ${resource.metadata.namespace}`,
      startedAt,
      deadline: startedAt + timeout,
      windows,
      gitCa,
      binary,
    };
    const encoded = encode(order);
    await this.vault.write("run", { order: encoded, holder: null, result: null });
    await runner.start(this.#launchOf(order, encoded), kube);
    return { waiting: again(250) };
  }

  /** The claim's last run, once nothing of it is alive. A harmless one that the machine has left behind is stopped. */
  async lastRun(): Promise<Run | { waiting: Waiting; run: Run } | undefined> {
    const { runId, kube } = this.#args;
    const { runner } = this.#settings;
    const run = (await this.vault.exists()) ? await this.#read() : undefined;
    if (!run || run.result) return run;
    const liveness = await runner.liveness(run, kube);
    if (liveness !== "running") {
      // It may have stored its result just before it ended.
      const final = await this.#read();
      return final && { ...final, lost: liveness === "absent" ? undefined : liveness.ended };
    }

    const { order } = run;
    const overdue = Date.now() - order.deadline;
    const abandoned = order.runId !== runId && HARMLESS.includes(order.step);
    if (abandoned || overdue > 0) await runner.stop(run, kube, overdue > 2 * GRACE);
    return { waiting: again(Math.min(5000, 250 + Math.max(0, Date.now() - order.startedAt) / 20)), run };
  }

  async #read(): Promise<Run | undefined> {
    const data = await this.vault.read("run");
    const order = decode<Order>(data?.order);
    return (
      order && { ...this.#launchOf(order, data?.order), holder: decode(data?.holder), result: decode(data?.result) }
    );
  }

  #launchOf(order: Order, encoded: string | undefined): Launch {
    const { namespace, names } = this.vault;
    return { namespace, order, args: [namespace, names.run, orderDigestOf(encoded)] };
  }
}

/** The runs that may have left the state locked. Only an apply or destroy that succeeds shows that none has. */
function windowsAfter({ order, holder, result }: Run, now: number): Window[] {
  const harmless = HARMLESS.includes(order.step);
  if (result && !result.failure && !harmless) return [];
  const mayHaveLocked = holder && !(result && harmless);
  const own = mayHaveLocked
    ? [{ host: holder.host, from: order.startedAt, to: Math.min(now, order.deadline + 2 * GRACE) }]
    : [];
  return [...order.windows, ...own].slice(-REMEMBERED_WINDOWS);
}
