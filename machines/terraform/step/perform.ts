import { gunzipSync, gzipSync } from "node:zlib";
import { checkOut } from "./git.ts";
import { bounded, Log } from "./log.ts";
import { type Data, decode, encode, planHashOf, type Result, StageError, secretsOf } from "./protocol.ts";
import type { Secrets } from "./secrets.ts";
import { Terraform } from "./terraform.ts";
import type { Workshop } from "./workshop.ts";

const PLAN_FILE = "../plan";
/** Where Terraform leaves the state when the backend will not take it. */
const UNSAVED_FILE = "errored.tfstate";
const SECRET_LIMIT = 1024 * 1024;
const PART_SIZE = 1_000_000;
const MESSAGE_LIMIT = 1000;

/** Carries out an order. Whatever goes wrong is in the result. */
export async function perform(workshop: Workshop, secrets: Secrets): Promise<Result> {
  const result: Result = { log: "" };
  const log = new Log(workshop.hide);
  try {
    await new Performance(workshop, secrets, result, log).run();
  } catch (error) {
    const stage = error instanceof StageError ? error.stage : "state";
    result.failure = { stage, message: bounded(workshop.hide((error as Error).message), MESSAGE_LIMIT) };
    if (log.text() === "") log.add((error as Error).message);
  }
  return { ...result, log: result.log || log.text() };
}

class Performance {
  readonly #workshop: Workshop;
  readonly #secrets: Secrets;
  readonly #names: ReturnType<typeof secretsOf>;
  readonly #result: Result;
  readonly #log: Log;
  #pins: Data = {};

  constructor(workshop: Workshop, secrets: Secrets, result: Result, log: Log) {
    this.#workshop = workshop;
    this.#secrets = secrets;
    this.#names = secretsOf(workshop.order.key);
    this.#result = result;
    this.#log = log;
  }

  async run(): Promise<void> {
    const { step } = this.#workshop.order;
    const terraform = await Terraform.find(this.#workshop);
    this.#result.version = terraform.version;
    this.#result.commit = await checkOut(this.#workshop);
    if (step === "apply") await this.#restorePlan(terraform);
    await terraform.init(this.#secrets);
    // Taken before any of the code has run, since that may write among its modules.
    if (step === "plan") this.#pins = terraform.pins();
    await terraform.unlock();
    await this.#pushUnsaved(terraform);

    if (step === "plan" || step === "drift") {
      // Unlocked, so that a plan that is killed leaves nothing to clear. Applying a plan checks that it is still current.
      const flags = ["-lock=false", `-out=${PLAN_FILE}`, ...terraform.variables()];
      this.#result.counts = await terraform.change("plan", ["plan", ...flags], this.#log);
    }
    if (step === "plan") await this.#savePlan(terraform);
    if (step === "apply") {
      terraform.dropVariableFiles();
      await this.#alter(terraform, step, ["apply", PLAN_FILE]);
    }
    if (step === "destroy") await this.#alter(terraform, step, ["destroy", "-auto-approve", ...terraform.variables()]);
  }

  async #savePlan(terraform: Terraform): Promise<void> {
    const shown = new Log(this.#workshop.hide);
    await terraform.must("plan", ["show", "-no-color", PLAN_FILE], (line) => shown.add(line));
    const data: Data = {
      plan: terraform.read(PLAN_FILE)?.toString("base64") ?? "",
      ...this.#pins,
      inputs: encode(this.#workshop.order.inputs),
      log: Buffer.from(shown.text(Log.LIMIT)).toString("base64"),
    };
    const size = Object.values(data).reduce((sum, part) => sum + Buffer.byteLength(part, "base64"), 0);
    if (size > SECRET_LIMIT) {
      throw new StageError(
        "plan",
        `The plan takes ${size} bytes, and a Secret holds ${SECRET_LIMIT}. Split the claim.`,
      );
    }
    await this.#secrets.put(this.#names.plan, data);
    this.#result.planHash = planHashOf(data);
    this.#result.log = shown.text();
  }

  async #restorePlan(terraform: Terraform): Promise<void> {
    const { data = {} } = (await this.#secrets.get(this.#names.plan)) ?? {};
    if (planHashOf(data) !== this.#workshop.order.planHash) {
      throw new StageError("apply", "The saved plan is not the one that was reviewed.");
    }
    terraform.write(PLAN_FILE, Buffer.from(data.plan ?? "", "base64"));
  }

  /** Changes the infrastructure. State that the backend did not take is kept for the next run, since this folder will go. */
  async #alter(terraform: Terraform, stage: "apply" | "destroy", command: [string, ...string[]]): Promise<void> {
    // One that came with the repository is not ours.
    terraform.remove(UNSAVED_FILE);
    try {
      this.#result.counts = await terraform.change(stage, command, this.#log);
    } finally {
      const unsaved = terraform.read(UNSAVED_FILE);
      if (unsaved) await this.#keepUnsaved(gzipSync(unsaved));
    }
  }

  /** In parts, since its size may be the very reason. The Secret that counts them is written last. */
  async #keepUnsaved(packed: Buffer): Promise<void> {
    const parts = Math.ceil(packed.length / PART_SIZE);
    try {
      for (let index = parts - 1; index >= 0; index--) {
        const state = packed.subarray(index * PART_SIZE, (index + 1) * PART_SIZE).toString("base64");
        await this.#secrets.put(this.#partName(index), { state, parts: encode(parts) });
      }
    } catch (error) {
      throw new StageError(
        "state",
        `The state could not be stored anywhere, so this run's changes are not recorded. ${(error as Error).message}`,
      );
    }
  }

  async #pushUnsaved(terraform: Terraform): Promise<void> {
    const parts = decode<number>((await this.#secrets.get(this.#names.unsaved))?.data?.parts);
    if (!parts) return;
    const names = Array.from({ length: parts }, (_, index) => this.#partName(index));
    const stored = await Promise.all(names.map((name) => this.#secrets.get(name)));
    terraform.write(
      "../unsaved.tfstate",
      gunzipSync(Buffer.concat(stored.map((part) => Buffer.from(part?.data?.state ?? "", "base64")))),
    );
    await terraform.must("state", ["state", "push", "-no-color", "../unsaved.tfstate"]);
    for (const name of names) await this.#secrets.delete(name);
  }

  #partName(index: number): string {
    return index === 0 ? this.#names.unsaved : `${this.#names.unsaved}-${index}`;
  }
}
