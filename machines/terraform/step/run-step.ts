import { checkOut } from "./git/checkout.ts";
import { initialize, readPins } from "./terraform/initialize.ts";
import { truncate, BoundedLog, STATUS_LOG_LIMIT } from "./log.ts";
import { selectPublicOutputs, storeOutputs } from "./state/outputs.ts";
import { removeParts } from "./secret-parts.ts";
import { takeSnapshot } from "./plan/planned-files.ts";
import { listAppliedSecretValues, type StepResult, StageError, secretNames } from "./protocol.ts";
import { findSensitiveInState } from "./redaction.ts";
import { loadPlan, savePlan } from "./plan/saved-plan.ts";
import type { SecretClient } from "./secret-client.ts";
import { parseState } from "./state/state.ts";
import { forgetEmptyState, recordState, requireKnownState } from "./state/state-record.ts";
import { findTool, Terraform } from "./terraform/terraform.ts";
import { keepUnsaved, pushUnsaved, UNSAVED_FILE } from "./state/unsaved-state.ts";
import type { StepContext } from "./step-context.ts";

const MESSAGE_LIMIT = 1000;
/** The most bytes of an error message in the log's Secret. Together with the longest log, it fills that Secret. */
const KEPT_MESSAGE_LIMIT = 100_000;

/** Runs the requested step. A failure is not thrown, but described in the result. */
export async function runStep(context: StepContext, secrets: SecretClient): Promise<StepResult> {
  const result: StepResult = { log: "" };
  const log = new BoundedLog(context.redact);
  try {
    await new StepExecution(context, secrets, result, log).run();
  } catch (error) {
    const { message } = error as Error;
    result.failure = { stage: error instanceof StageError ? error.stage : "state", message: context.redact(message) };
    if (log.text() === "") log.add(message);
  }
  // A saved plan has already put its text into `log`, cut to size.
  return result.log ? result : shorten(result, log, context, secrets);
}

/** Cuts the log and the error message to what status may hold. If any is cut, the whole of both goes into a Secret. */
async function shorten(
  result: StepResult,
  log: BoundedLog,
  { request }: StepContext,
  secrets: SecretClient,
): Promise<StepResult> {
  const { failure } = result;
  const name = `${secretNames(request.key).log}-${request.step}`;
  const whole = { log: log.text(), message: truncate(failure?.message ?? "", KEPT_MESSAGE_LIMIT) };
  const isCut = Buffer.byteLength(whole.log) > STATUS_LOG_LIMIT || Buffer.byteLength(whole.message) > MESSAGE_LIMIT;
  const data = Object.fromEntries(
    Object.entries(whole).map(([key, text]) => [key, Buffer.from(text).toString("base64")]),
  );
  const [kept] = isCut ? await Promise.allSettled([secrets.put(name, data)]) : [];
  const rest =
    kept?.status === "fulfilled"
      ? `The Secret ${secrets.namespace}/${name} has them, until a later ${request.step} replaces it.`
      : undefined;
  return {
    ...result,
    log: log.text(STATUS_LOG_LIMIT, rest),
    ...(failure && { failure: { ...failure, message: truncate(failure.message, MESSAGE_LIMIT, rest) } }),
  };
}

/** The stages of one step, from checkout to recording the state. It fills in the result as it goes. */
class StepExecution {
  readonly #context: StepContext;
  readonly #secrets: SecretClient;
  readonly #result: StepResult;
  readonly #log: BoundedLog;

  constructor(context: StepContext, secrets: SecretClient, result: StepResult, log: BoundedLog) {
    this.#context = context;
    this.#secrets = secrets;
    this.#result = result;
    this.#log = log;
  }

  async run(): Promise<void> {
    const [context, secrets] = [this.#context, this.#secrets];
    const { step, key } = context.request;
    const applied = (await secrets.get(secretNames(key).applied))?.data ?? {};
    const secretValues = [
      ...Object.values(context.request.inputs.secretVariables),
      ...listAppliedSecretValues(applied),
    ];
    context.hide(secretValues);
    const tool = await findTool(context);
    this.#result.version = tool.version;
    this.#result.commit = await checkOut(context);
    const terraform = new Terraform(tool, context);
    const restorePlan = step === "apply" ? await loadPlan(terraform, secrets) : undefined;
    await initialize(terraform, secrets);
    await terraform.unlock();
    await pushUnsaved(terraform, secrets);
    if (step === "init" || step === "recover") return;

    const state = await terraform.pullState();
    context.hide(findSensitiveInState(state));
    await requireKnownState(terraform, secrets, applied, state);
    if (step === "plan" || step === "drift") return this.#plan(terraform);
    await forgetEmptyState(terraform, secrets, applied);
    restorePlan?.();
    return this.#applyOrDestroy(terraform, step, secretValues);
  }

  async #plan(terraform: Terraform): Promise<void> {
    const { request, checkout } = this.#context;
    // The pins and the snapshot are taken before any of the code has run, since it may write among its modules.
    const before = request.step === "plan" && { pins: readPins(terraform), files: takeSnapshot(checkout) };
    // The plan takes no lock, so killing it leaves none behind. Terraform refuses to apply a plan that is out of date.
    const flags = ["-lock=false", `-out=${terraform.planFile}`];
    this.#result.counts = await terraform.runWithJsonLog("plan", ["plan", ...flags], this.#log);
    if (before) Object.assign(this.#result, await savePlan(terraform, this.#secrets, before.pins, before.files));
  }

  /** Applies or destroys, and then records the state that this has left, whether or not it succeeded. */
  async #applyOrDestroy(terraform: Terraform, step: "apply" | "destroy", secretValues: string[]): Promise<void> {
    const [context, secrets] = [this.#context, this.#secrets];
    // A file of this name that came with the repository must not be taken for this run's unsaved state.
    terraform.module.remove(UNSAVED_FILE);
    let lost: unknown;
    const afterwards = async (): Promise<void> => {
      const unsaved = await keepUnsaved(terraform, secrets).catch((error: unknown) => Promise.reject((lost = error)));
      const state = unsaved ? parseState(unsaved) : await terraform.pullState();
      context.hide(findSensitiveInState(state));
      await recordState(terraform, secrets, state);
      if (step === "destroy") return;
      this.#result.outputs = selectPublicOutputs(state, secretValues);
      await storeOutputs(state, context.request, secrets);
      // A plan is applied once at most, and may be large.
      await removeParts(secrets, secretNames(context.request.key).plan);
    };
    const argument = step === "apply" ? terraform.planFile : "-auto-approve";
    this.#result.counts = await terraform
      .runWithJsonLog(step, [step, argument], this.#log, afterwards)
      // Losing state is worse than whatever else went wrong, so that error is the one to report.
      .catch((error: unknown) => Promise.reject(lost ?? error));
  }
}
