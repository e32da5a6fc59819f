import { isDeepStrictEqual } from "node:util";
import { Secret, type TaskArgs } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { adopt } from "./adopt.ts";
import { EXAMPLES } from "./example-findings.ts";
import { type Facts, type Finding, failed, succeeded, summaryOf } from "./facts.ts";
import { InputError, REASONS } from "./input-error.ts";
import { inputsOf } from "./inputs.ts";
import { publishOutputs, publishReview } from "./publish.ts";
import { type Claim, TFApplyClaim } from "./resource.ts";
import { sourceOf } from "./source.ts";
import { decode, type Inputs, planHashOf, type Result, type Stage, type StepName } from "./step/protocol.ts";
import { type Assignment, type Settings, Steps, type Waiting } from "./steps.ts";
import { Vault } from "./vault.ts";

type Task<TInput = undefined> = PromiseActorLogic<Finding, TInput>;
type SavedPlan = Facts["plan"];
type PlanInput = { cloned: boolean; mayOwn: boolean };

// A task throws only when the cluster fails it, and is then retried. What Git or Terraform make of a claim is its finding.
export type Tasks = Record<
  "adopt" | "stopRun" | "check" | "initialize" | "checkDrift" | "recover" | "destroy" | "resetDestroy" | "forget",
  Task
> & {
  plan: Task<PlanInput>;
  writeOutputs: Task<string | undefined>;
  verifyPlan: Task<SavedPlan>;
  apply: Task<SavedPlan>;
};

function asFinding(error: unknown): Finding {
  if (error instanceof InputError) return failed(error.reason, error.message);
  throw error;
}

export function createTasks(settings: Settings): Tasks {
  const task = <TInput>(
    work: (work: Work, input: TInput) => Promise<Finding | Waiting>,
    options: { examples?: Record<string, Finding>; spec?: "taken" } = {},
  ): Task<TInput> =>
    TFApplyClaim.task(async (args, input: TInput) => work(await Work.begin(args, settings), input), {
      examples: EXAMPLES.plain,
      ...options,
    });
  return {
    adopt: task((work) => work.adopt()),
    stopRun: task((work) => work.stopRun()),
    check: task((work) => work.check(), { examples: EXAMPLES.check }),
    initialize: task((work) => work.initialize(), { spec: "taken", examples: EXAMPLES.initialize }),
    plan: task((work, input) => work.plan(input), { spec: "taken", examples: EXAMPLES.plan }),
    verifyPlan: task((work, plan) => work.verifyPlan(plan), { spec: "taken", examples: EXAMPLES.verifyPlan }),
    apply: task((work, plan) => work.apply(plan), { examples: EXAMPLES.apply }),
    checkDrift: task((work) => work.checkDrift(), { examples: EXAMPLES.checkDrift }),
    writeOutputs: task((work, name) => work.writeOutputs(name)),
    recover: task((work) => work.recover()),
    destroy: task((work) => work.destroy(), { examples: EXAMPLES.destroy }),
    resetDestroy: task((work) => work.resetDestroy()),
    forget: task((work) => work.forget()),
  };
}

/** One attempt of any task of a claim. */
class Work {
  readonly #args: TaskArgs<Claim>;
  /** As it was when the attempt began, which is when `spec: "taken"` was checked. */
  readonly #claim: Claim;
  readonly #settings: Settings;
  readonly #steps: Steps;

  static async begin(args: TaskArgs<Claim>, settings: Settings): Promise<Work> {
    const claim = args.resource;
    return new Work(args, claim, settings, await Vault.open(claim, args.kube, settings.namespacePrefix));
  }

  private constructor(args: TaskArgs<Claim>, claim: Claim, settings: Settings, vault: Vault) {
    this.#args = args;
    this.#claim = claim;
    this.#settings = settings;
    this.#steps = new Steps(args, settings, vault);
  }

  async adopt(): Promise<Finding> {
    return succeeded(await adopt(this.#claim, this.#args.kube, this.#steps.vault));
  }

  /** A run that the machine has left behind has lost its approval, so it is told to stop. */
  async stopRun(): Promise<Finding> {
    await this.#steps.lastRun();
    return succeeded();
  }

  async check(): Promise<Finding> {
    await this.stopRun();
    return this.#ofSpec().then(() => succeeded(), asFinding);
  }

  initialize(): Promise<Finding | Waiting> {
    return this.#run("init", () => this.#requireOwnVault().then(() => this.#ofSpec()));
  }

  plan({ cloned, mayOwn }: PlanInput): Promise<Finding | Waiting> {
    const { vault } = this.#steps;
    const assign = async (): Promise<Assignment> => {
      await this.#requireOwnVault();
      return { ...(await this.#ofSpec()), mayOwn };
    };
    const facts = async ({ log, commit, planHash: hash, counts, review }: Result): Promise<Facts> => ({
      // Swedish happens to write a time as tfc-operator does, in the local zone.
      lastPlan: { lastexectiontime: new Date().toLocaleString("sv-SE"), commit, log },
      ...(hash &&
        commit &&
        counts && {
          plan: { hash, commit, resource: counts, review: review && (await publishReview(this.#args, vault, review)) },
          stateNamespace: vault.namespace,
        }),
    });
    return this.#run("plan", assign, facts, cloned ? { clone: REASONS.pull } : {}).catch(asFinding);
  }

  /** Before an apply may begin, what it will run is recorded, with its credentials, for a later destroy. */
  async verifyPlan(plan: SavedPlan): Promise<Finding | Waiting> {
    const { vault } = this.#steps;
    const saved = await vault.read("plan");
    if (!plan || !saved) return { outcome: "unplanned", facts: {} };
    const inputs = planHashOf(saved) === plan.hash ? decode<Inputs>(saved.inputs) : undefined;
    if (!inputs) {
      return failed(
        REASONS.apply,
        "The saved plan is not the one that was reviewed, so nothing was applied. Plan again.",
      );
    }
    await vault.recordApplied({ commit: plan.commit, inputs, pins: { lock: saved.lock, modules: saved.modules } });
    const applied = { url: inputs.url, branch: inputs.branch, commit: plan.commit };
    return succeeded({ mayOwn: true, applied, stateNamespace: vault.namespace });
  }

  apply(plan: SavedPlan): Promise<Finding | Waiting> {
    const assign = async (): Promise<Assignment> => ({
      ...(await this.#ofLastApply(REASONS.apply)),
      planHash: plan?.hash,
    });
    return this.#run("apply", assign, async ({ log, counts, outputs, failure }) => {
      const facts = { apply: log, ...(counts && { counts }), ...(outputs && { outputs }) };
      if (failure) return facts;
      const outputsSecret = (await this.#steps.vault.applied())?.inputs.outputsSecret;
      await this.#args.kube.prune(Secret, { keep: outputsSecret ? [outputsSecret] : [] });
      return { ...facts, outputsSecret };
    });
  }

  async writeOutputs(name: string | undefined): Promise<Finding> {
    if (name) await publishOutputs(this.#args, this.#steps.vault, name);
    return succeeded();
  }

  async checkDrift(): Promise<Finding | Waiting> {
    let drift: Facts["drift"];
    const facts = ({ counts }: Result): Facts => {
      const drifted = counts && Object.values(counts).some(Boolean);
      drift = counts && {
        status: drifted ? "True" : "False",
        message: drifted ? `The applied commit has ${summaryOf(counts)}.` : "",
      };
      return {};
    };
    const finding = await this.#run("drift", () => this.#ofLastApply(REASONS.plan), facts);
    return "facts" in finding
      ? succeeded({ drift: drift ?? { status: "Unknown", message: finding.facts.message ?? "" } })
      : finding;
  }

  /** If it fails, the next step tries again, so the claim goes on saying that it was interrupted. */
  async recover(): Promise<Finding | Waiting> {
    const finding = await this.#run("recover", () => this.#ofLastApply(REASONS.state));
    if (!("facts" in finding)) return finding;
    if (finding.outcome !== "succeeded") {
      this.#args.log.warn(`The state could not be checked for a stale lock: ${finding.facts.message}`);
    }
    return succeeded();
  }

  async destroy(): Promise<Finding | Waiting> {
    const facts = ({ log, counts }: Result): Facts => ({ destroy: log, ...(counts && { counts }) });
    const finding = await this.#run("destroy", () => this.#ofLastApply(REASONS.destroy), facts, {
      checkout: REASONS.revert,
      tool: REASONS.init,
    });
    if ("facts" in finding && finding.outcome === "succeeded") {
      await this.#args.kube.prune(Secret, { keep: [] });
      await this.#steps.vault.remove("applied", "plan", "review", "outputs");
    }
    return finding;
  }

  async resetDestroy(): Promise<Finding> {
    await this.#args.kube.patch(TFApplyClaim, this.#claim.metadata.name, { spec: { destroy: false } });
    return succeeded();
  }

  async forget(): Promise<Finding | Waiting> {
    const { vault } = this.#steps;
    if (!(await vault.exists())) return succeeded();
    const last = await this.#steps.lastRun();
    if (last && "waiting" in last) return last.waiting;
    await vault.empty();
    return succeeded();
  }

  /** A claim that does not yet remember its vault may have been applied under another `--state-namespace-prefix`. */
  async #requireOwnVault(): Promise<void> {
    const { vault } = this.#steps;
    if (this.#claim.status?.stateNamespace === vault.namespace || (await vault.applied())) return;
    const other = await vault.findOther();
    if (!other) return;
    throw new InputError(
      REASONS.state,
      `The claim's state is in the namespace ${other}, but --state-namespace-prefix now names ${vault.namespace}. If this operator made ${other}, write that name to status.stateNamespace, or go back to the earlier prefix.`,
    );
  }

  async #ofSpec(): Promise<Assignment> {
    const lacking = this.#settings.runner.lacks(this.#claim.spec.version);
    if (lacking) throw new InputError(REASONS.tool, lacking);
    return { inputs: await inputsOf(this.#claim, this.#args.kube) };
  }

  /** Never the spec's URL, code or variables, which nobody may have reviewed. */
  async #ofLastApply(reason: string): Promise<Assignment> {
    const applied = await this.#steps.vault.applied();
    if (!applied) {
      await this.#requireOwnVault();
      throw new InputError(reason, "There is no record of the code that was applied. Plan and apply the claim first.");
    }
    const { runner } = this.#settings;
    const version = [applied.inputs.version, this.#claim.spec.version].find((candidate) => !runner.lacks(candidate));
    if (version === undefined) throw new InputError(REASONS.tool, runner.lacks(applied.inputs.version) ?? "");
    // The credentials may have been replaced. The tenant's Secrets may also be gone, with its namespace.
    const current = await sourceOf(this.#claim, this.#args.kube).catch(() => undefined);
    const { url, token, ssh } = applied.inputs;
    const isNew = current?.url === url && (current.token !== token || !isDeepStrictEqual(current.ssh, ssh));
    return { ...applied, inputs: { ...applied.inputs, version }, newSource: isNew ? current : undefined };
  }

  async #run(
    step: StepName,
    assign: () => Promise<Assignment>,
    factsOf: (result: Result) => Facts | Promise<Facts> = () => ({}),
    reasons: Partial<Record<Stage, string>> = {},
  ): Promise<Finding | Waiting> {
    const end = await this.#steps.run(step, assign).catch(asFinding);
    if ("outcome" in end) return end;
    if ("waiting" in end) return end.waiting;
    if ("lost" in end) {
      const reason = REASONS[step === "drift" ? "plan" : step === "recover" ? "state" : step];
      if (!end.lost.begun) return failed(reason, `The ${step} could not be started. ${end.lost.why}`);
      const next =
        step === "destroy"
          ? "Set spec.destroy again."
          : step === "apply"
            ? "Plan again, and check for what it made but did not record."
            : "Try again.";
      return { ...failed(reason, `The ${step} was interrupted. ${end.lost.why} ${next}`), outcome: "interrupted" };
    }
    const { failure, version } = end.result;
    const facts = { ...(await factsOf(end.result)), ...(version && { version }) };
    if (!failure) return succeeded(facts);
    return {
      outcome: "failed",
      facts: { ...facts, reason: reasons[failure.stage] ?? REASONS[failure.stage], message: failure.message },
    };
  }
}
