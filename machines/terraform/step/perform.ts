import { checkOut } from "./git.ts";
import { initialize, pinsOf } from "./initialize.ts";
import { bounded, Log, STATUS_LOG_LIMIT } from "./log.ts";
import { publicOutputs, storeOutputs } from "./outputs.ts";
import { removeParts } from "./parts.ts";
import { takeSnapshot } from "./planned-files.ts";
import { type Applied, type Data, decode, type Result, StageError, secretsOf } from "./protocol.ts";
import { sensitiveInState } from "./redaction.ts";
import { loadPlan, savePlan } from "./saved-plan.ts";
import type { Secrets } from "./secrets.ts";
import { parseState } from "./state.ts";
import { forgetEmptyState, recordState, requireKnownState } from "./state-record.ts";
import { findTool, Terraform } from "./terraform.ts";
import { keepUnsaved, pushUnsaved, UNSAVED_FILE } from "./unsaved-state.ts";
import type { Workshop } from "./workshop.ts";

const MESSAGE_LIMIT = 1000;
/** With a log, this fills a Secret. */
const KEPT_MESSAGE_LIMIT = 100_000;

/** Carries out an order. Whatever goes wrong is in the result. */
export async function perform(workshop: Workshop, secrets: Secrets): Promise<Result> {
  const result: Result = { log: "" };
  const log = new Log(workshop.redact);
  try {
    await new Performance(workshop, secrets, result, log).run();
  } catch (error) {
    const { message } = error as Error;
    result.failure = { stage: error instanceof StageError ? error.stage : "state", message: workshop.redact(message) };
    if (log.text() === "") log.add(message);
  }
  // A plan that was saved has its text in place of a log.
  return result.log ? result : shorten(result, log, workshop, secrets);
}

/** Cuts the log and the message to what status may hold, and keeps the whole of them in a Secret if that loses any. */
async function shorten(result: Result, log: Log, { order }: Workshop, secrets: Secrets): Promise<Result> {
  const { failure } = result;
  const name = `${secretsOf(order.key).log}-${order.step}`;
  const whole = { log: log.text(), message: bounded(failure?.message ?? "", KEPT_MESSAGE_LIMIT) };
  const isCut = Buffer.byteLength(whole.log) > STATUS_LOG_LIMIT || Buffer.byteLength(whole.message) > MESSAGE_LIMIT;
  const data = Object.fromEntries(
    Object.entries(whole).map(([key, text]) => [key, Buffer.from(text).toString("base64")]),
  );
  const [kept] = isCut ? await Promise.allSettled([secrets.put(name, data)]) : [];
  const rest =
    kept?.status === "fulfilled"
      ? `The Secret ${secrets.namespace}/${name} has them, until a later ${order.step} replaces it.`
      : undefined;
  return {
    ...result,
    log: log.text(STATUS_LOG_LIMIT, rest),
    ...(failure && { failure: { ...failure, message: bounded(failure.message, MESSAGE_LIMIT, rest) } }),
  };
}

class Performance {
  readonly #workshop: Workshop;
  readonly #secrets: Secrets;
  readonly #result: Result;
  readonly #log: Log;

  constructor(workshop: Workshop, secrets: Secrets, result: Result, log: Log) {
    this.#workshop = workshop;
    this.#secrets = secrets;
    this.#result = result;
    this.#log = log;
  }

  async run(): Promise<void> {
    const [workshop, secrets] = [this.#workshop, this.#secrets];
    const { step, key } = workshop.order;
    const applied = (await secrets.get(secretsOf(key).applied))?.data ?? {};
    const secretValues = [...Object.values(workshop.order.inputs.secretVariables), ...earlierValuesIn(applied)];
    workshop.hide(secretValues);
    const tool = await findTool(workshop);
    this.#result.version = tool.version;
    this.#result.commit = await checkOut(workshop);
    const terraform = new Terraform(tool, workshop);
    const restorePlan = step === "apply" ? await loadPlan(terraform, secrets) : undefined;
    await initialize(terraform, secrets);
    await terraform.unlock();
    await pushUnsaved(terraform, secrets);
    if (step === "init" || step === "recover") return;

    const state = await terraform.pullState();
    workshop.hide(sensitiveInState(state));
    await requireKnownState(terraform, secrets, applied, state);
    if (step === "plan" || step === "drift") return this.#plan(terraform);
    await forgetEmptyState(terraform, secrets, applied);
    restorePlan?.();
    return this.#alter(terraform, step, secretValues);
  }

  async #plan(terraform: Terraform): Promise<void> {
    const { order, checkout } = this.#workshop;
    // Taken before any of the code has run, since that may write among its modules.
    const before = order.step === "plan" && { pins: pinsOf(terraform), files: takeSnapshot(checkout) };
    // Unlocked, so that a plan that is killed leaves nothing to clear. Applying a plan checks that it is still current.
    const flags = ["-lock=false", `-out=${terraform.planFile}`];
    this.#result.counts = await terraform.change("plan", ["plan", ...flags], this.#log);
    if (before) Object.assign(this.#result, await savePlan(terraform, this.#secrets, before.pins, before.files));
  }

  /** Changes the infrastructure, and then looks at the state that this has left, whether or not it succeeded. */
  async #alter(terraform: Terraform, step: "apply" | "destroy", secretValues: string[]): Promise<void> {
    const [workshop, secrets] = [this.#workshop, this.#secrets];
    // One that came with the repository is not ours.
    terraform.module.remove(UNSAVED_FILE);
    let lost: unknown;
    const afterwards = async (): Promise<void> => {
      const unsaved = await keepUnsaved(terraform, secrets).catch((error: unknown) => Promise.reject((lost = error)));
      const state = unsaved ? parseState(unsaved) : await terraform.pullState();
      workshop.hide(sensitiveInState(state));
      await recordState(terraform, secrets, state);
      if (step === "destroy") return;
      this.#result.outputs = publicOutputs(state, secretValues);
      await storeOutputs(state, workshop.order, secrets);
      // A plan is applied once at most, and may be large.
      await removeParts(secrets, secretsOf(workshop.order.key).plan);
    };
    const argument = step === "apply" ? terraform.planFile : "-auto-approve";
    this.#result.counts = await terraform
      .change(step, [step, argument], this.#log, afterwards)
      // State that is lost matters more than whatever else went wrong.
      .catch((error: unknown) => Promise.reject(lost ?? error));
  }
}

/** What earlier applies had from Secrets is still deployed, and so shows in a plan as the value that changes. */
function earlierValuesIn(applied: Data): string[] {
  const last = decode<Applied>(applied.applied);
  return [...Object.values(last?.inputs.secretVariables ?? {}), ...(decode<string[]>(applied.earlierValues) ?? [])];
}
