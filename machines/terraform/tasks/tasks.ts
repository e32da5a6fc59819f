import { isDeepStrictEqual } from "node:util";
import { Secret, type TaskArgs } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { adopt } from "./adopt.ts";
import { EXAMPLES } from "./example-results.ts";
import { type ClaimContext, type ClaimTaskResult, failed, succeeded, formatCounts } from "../context.ts";
import { InputError, REASONS } from "./input-error.ts";
import { readInputs } from "./inputs.ts";
import { publishOutputs, publishReview } from "./publish.ts";
import { type Claim, TFApplyClaim } from "../resource.ts";
import { readSource } from "./source.ts";
import {
  decode,
  type ClaimInputs,
  hashPlan,
  type StepResult,
  type StepStage,
  type StepName,
} from "../step/protocol.ts";
import { type StepParameters, type TerraformSettings, RunManager, type Waiting } from "./run-manager.ts";
import { StateStore } from "./state-store.ts";

type ClaimTask<TInput = undefined> = PromiseActorLogic<ClaimTaskResult, TInput>;
type SavedPlan = ClaimContext["plan"];
type PlanInput = { cloned: boolean; mayOwn: boolean };

/**
 * The tasks that the chart invokes. A task throws only when a request to the cluster fails, and the runtime then retries
 * it. A failure of Git or Terraform is not retried: it is returned as the task's result.
 */
export type ClaimTasks = Record<
  "adopt" | "stopRun" | "check" | "initialize" | "checkDrift" | "recover" | "destroy" | "resetDestroy" | "forget",
  ClaimTask
> & {
  plan: ClaimTask<PlanInput>;
  writeOutputs: ClaimTask<string | undefined>;
  verifyPlan: ClaimTask<SavedPlan>;
  apply: ClaimTask<SavedPlan>;
  permit: ReturnType<typeof TFApplyClaim.permit>;
};

function toFailedResult(error: unknown): ClaimTaskResult {
  if (error instanceof InputError) return failed(error.reason, error.message);
  throw error;
}

/** Implements the chart's tasks. Each attempt of a task calls one method of a new `ClaimTaskAttempt`. */
export function createTasks(settings: TerraformSettings): ClaimTasks {
  const task = <TInput>(
    perform: (attempt: ClaimTaskAttempt, input: TInput) => Promise<ClaimTaskResult | Waiting>,
    options: { examples?: Record<string, ClaimTaskResult>; spec?: "taken"; clusterOnly?: true } = {},
  ): ClaimTask<TInput> =>
    TFApplyClaim.task(async (args, input: TInput) => perform(await ClaimTaskAttempt.begin(args, settings), input), {
      examples: EXAMPLES.plain,
      ...options,
    });
  return {
    adopt: task((attempt) => attempt.adopt(), { clusterOnly: true }),
    stopRun: task((attempt) => attempt.stopRun()),
    check: task((attempt) => attempt.check(), { examples: EXAMPLES.check }),
    initialize: task((attempt) => attempt.initialize(), { spec: "taken", examples: EXAMPLES.initialize }),
    plan: task((attempt, input) => attempt.plan(input), { spec: "taken", examples: EXAMPLES.plan }),
    // It is not declared `clusterOnly`, since it needs the plan that only a real run of `plan` saves.
    verifyPlan: task((attempt, plan) => attempt.verifyPlan(plan), { spec: "taken", examples: EXAMPLES.verifyPlan }),
    permit: TFApplyClaim.permit({
      name: "terraform-applies",
      limit: settings.maxApplies ?? Infinity,
      // An apply that began before there was a limit asks for its permit late. It must not wait for the next window.
      window: ({ spec, status }) => (status?.phase === "Applying" ? undefined : spec.applyWindow),
    }),
    apply: task((attempt, plan) => attempt.apply(plan), { examples: EXAMPLES.apply }),
    checkDrift: task((attempt) => attempt.checkDrift(), { examples: EXAMPLES.checkDrift }),
    writeOutputs: task((attempt, name) => attempt.writeOutputs(name), { clusterOnly: true }),
    recover: task((attempt) => attempt.recover()),
    destroy: task((attempt) => attempt.destroy(), { examples: EXAMPLES.destroy }),
    resetDestroy: task((attempt) => attempt.resetDestroy(), { clusterOnly: true }),
    forget: task((attempt) => attempt.forget()),
  };
}

/** One attempt of any task of a claim. */
class ClaimTaskAttempt {
  readonly #args: TaskArgs<Claim>;
  /** The claim as it was when the attempt began, which is when the runtime checked `spec: "taken"`. */
  readonly #claim: Claim;
  readonly #settings: TerraformSettings;
  readonly #store: StateStore;
  readonly #runs: RunManager;

  static async begin(args: TaskArgs<Claim>, settings: TerraformSettings): Promise<ClaimTaskAttempt> {
    const claim = args.resource;
    return new ClaimTaskAttempt(
      args,
      claim,
      settings,
      await StateStore.open(claim, args.kube, settings.namespacePrefix),
    );
  }

  private constructor(args: TaskArgs<Claim>, claim: Claim, settings: TerraformSettings, store: StateStore) {
    this.#args = args;
    this.#claim = claim;
    this.#settings = settings;
    this.#store = store;
    this.#runs = new RunManager(args, settings, store);
  }

  async adopt(): Promise<ClaimTaskResult> {
    return succeeded(await adopt(this.#claim, this.#args.kube, this.#store));
  }

  /** Stops a run whose task the machine has left, since that run has lost its approval. */
  async stopRun(): Promise<ClaimTaskResult> {
    await this.#runs.pollLastRun();
    return succeeded();
  }

  async check(): Promise<ClaimTaskResult> {
    await this.stopRun();
    return this.#parametersFromSpec().then(() => succeeded(), toFailedResult);
  }

  initialize(): Promise<ClaimTaskResult | Waiting> {
    return this.#run("init", () => this.#requireNoStateElsewhere().then(() => this.#parametersFromSpec()));
  }

  plan({ cloned, mayOwn }: PlanInput): Promise<ClaimTaskResult | Waiting> {
    const store = this.#store;
    const getParameters = async (): Promise<StepParameters> => {
      await this.#requireNoStateElsewhere();
      return { ...(await this.#parametersFromSpec()), mayOwn };
    };
    const updates = async ({ log, commit, planHash: hash, counts, review }: StepResult): Promise<ClaimContext> => ({
      // Swedish happens to write a time as tfc-operator does, in the local zone.
      lastPlan: { lastexectiontime: new Date().toLocaleString("sv-SE"), commit, log },
      ...(hash &&
        commit &&
        counts && {
          plan: { hash, commit, resource: counts, review: review && (await publishReview(this.#args, store, review)) },
          stateNamespace: store.namespace,
        }),
    });
    return this.#run("plan", getParameters, updates, cloned ? { clone: REASONS.pull } : {}).catch(toFailedResult);
  }

  /** Checks that the saved plan is the reviewed one, and records its inputs and credentials for a later destroy. */
  async verifyPlan(plan: SavedPlan): Promise<ClaimTaskResult | Waiting> {
    const store = this.#store;
    const saved = await store.read("plan");
    if (!plan || !saved) return { outcome: "unplanned", updates: {} };
    const inputs = hashPlan(saved) === plan.hash ? decode<ClaimInputs>(saved.inputs) : undefined;
    if (!inputs) {
      return failed(
        REASONS.apply,
        "The saved plan is not the one that was reviewed, so nothing was applied. Plan again.",
      );
    }
    await store.recordApplied({ commit: plan.commit, inputs, pins: { lock: saved.lock, modules: saved.modules } });
    const applied = { url: inputs.url, branch: inputs.branch, commit: plan.commit };
    return succeeded({ mayOwn: true, applied, stateNamespace: store.namespace });
  }

  apply(plan: SavedPlan): Promise<ClaimTaskResult | Waiting> {
    const getParameters = async (): Promise<StepParameters> => ({
      ...(await this.#parametersFromLastApply(REASONS.apply)),
      planHash: plan?.hash,
    });
    return this.#run("apply", getParameters, async ({ log, counts, outputs, failure }) => {
      const updates = { apply: log, ...(counts && { counts }), ...(outputs && { outputs }) };
      if (failure) return updates;
      const outputsSecret = (await this.#store.readLastApply())?.inputs.outputsSecretName;
      await this.#args.kube.prune(Secret, { keep: outputsSecret ? [outputsSecret] : [] });
      return { ...updates, outputsSecret };
    });
  }

  async writeOutputs(name: string | undefined): Promise<ClaimTaskResult> {
    if (name) await publishOutputs(this.#args, this.#store, name);
    return succeeded();
  }

  async checkDrift(): Promise<ClaimTaskResult | Waiting> {
    let drift: ClaimContext["drift"];
    const updates = ({ counts }: StepResult): ClaimContext => {
      const drifted = counts && Object.values(counts).some(Boolean);
      drift = counts && {
        status: drifted ? "True" : "False",
        message: drifted ? `The applied commit has ${formatCounts(counts)}.` : "",
      };
      return {};
    };
    const result = await this.#run("drift", () => this.#parametersFromLastApply(REASONS.plan), updates);
    return "updates" in result
      ? succeeded({ drift: drift ?? { status: "Unknown", message: result.updates.message ?? "" } })
      : result;
  }

  /**
   * Clears the lock of a dead run. A failure is only logged: the next step tries again, and the claim's status goes on
   * saying that it was interrupted.
   */
  async recover(): Promise<ClaimTaskResult | Waiting> {
    const result = await this.#run("recover", () => this.#parametersFromLastApply(REASONS.state));
    if (!("updates" in result)) return result;
    if (result.outcome !== "succeeded") {
      this.#args.log.warn(`The state could not be checked for a stale lock: ${result.updates.message}`);
    }
    return succeeded();
  }

  async destroy(): Promise<ClaimTaskResult | Waiting> {
    const updates = ({ log, counts }: StepResult): ClaimContext => ({ destroy: log, ...(counts && { counts }) });
    const result = await this.#run("destroy", () => this.#parametersFromLastApply(REASONS.destroy), updates, {
      checkout: REASONS.revert,
      tool: REASONS.init,
    });
    if ("updates" in result && result.outcome === "succeeded") {
      await this.#args.kube.prune(Secret, { keep: [] });
      await this.#store.remove("applied", "plan", "review", "outputs");
    }
    return result;
  }

  async resetDestroy(): Promise<ClaimTaskResult> {
    await this.#args.kube.patch(TFApplyClaim, this.#claim.metadata.name, { spec: { destroy: false } });
    return succeeded();
  }

  async forget(): Promise<ClaimTaskResult | Waiting> {
    const store = this.#store;
    if (!(await store.exists())) return succeeded();
    const last = await this.#runs.pollLastRun();
    if (last && "waiting" in last) return last.waiting;
    await store.cleanUp();
    return succeeded();
  }

  /**
   * Throws if the claim's state is in another namespace. That can happen to a claim with no `status.stateNamespace`
   * that was applied under another `--state-namespace-prefix`.
   */
  async #requireNoStateElsewhere(): Promise<void> {
    const store = this.#store;
    if (this.#claim.status?.stateNamespace === store.namespace || (await store.readLastApply())) return;
    const other = await store.findOtherNamespace();
    if (!other) return;
    throw new InputError(
      REASONS.state,
      `The claim's state is in the namespace ${other}, but --state-namespace-prefix now names ${store.namespace}. If this operator made ${other}, write that name to status.stateNamespace, or go back to the earlier prefix.`,
    );
  }

  async #parametersFromSpec(): Promise<StepParameters> {
    const lacking = this.#settings.runner.explainMissingVersion(this.#claim.spec.version);
    if (lacking) throw new InputError(REASONS.tool, lacking);
    return { inputs: await readInputs(this.#claim, this.#args.kube) };
  }

  /**
   * Returns the parameters of the last apply. The spec's URL, code and variables are not used, since they may not have
   * been reviewed.
   */
  async #parametersFromLastApply(reason: string): Promise<StepParameters> {
    const applied = await this.#store.readLastApply();
    if (!applied) {
      await this.#requireNoStateElsewhere();
      throw new InputError(reason, "There is no record of the code that was applied. Plan and apply the claim first.");
    }
    const { runner } = this.#settings;
    const version = [applied.inputs.version, this.#claim.spec.version].find(
      (candidate) => !runner.explainMissingVersion(candidate),
    );
    if (version === undefined) {
      throw new InputError(REASONS.tool, runner.explainMissingVersion(applied.inputs.version) ?? "");
    }
    // The credentials may have been rotated. The tenant's Secrets may also have been deleted with its namespace.
    const current = await readSource(this.#claim, this.#args.kube).catch(() => undefined);
    const { url, token, ssh } = applied.inputs;
    const isNew = current?.url === url && (current.token !== token || !isDeepStrictEqual(current.ssh, ssh));
    return { ...applied, inputs: { ...applied.inputs, version }, newSource: isNew ? current : undefined };
  }

  async #run(
    step: StepName,
    getParameters: () => Promise<StepParameters>,
    toUpdates: (result: StepResult) => ClaimContext | Promise<ClaimContext> = () => ({}),
    reasons: Partial<Record<StepStage, string>> = {},
  ): Promise<ClaimTaskResult | Waiting> {
    const end = await this.#runs.run(step, getParameters).catch(toFailedResult);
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
    const updates = { ...(await toUpdates(end.result)), ...(version && { version }) };
    if (!failure) return succeeded(updates);
    return {
      outcome: "failed",
      updates: { ...updates, reason: reasons[failure.stage] ?? REASONS[failure.stage], message: failure.message },
    };
  }
}
