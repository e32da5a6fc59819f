import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { BoundedLog } from "../log.ts";
import { type ChangeCounts, type StepStage, StageError } from "../protocol.ts";
import { type Declarations, RootModule } from "./root-module.ts";
import { parseState, type TerraformState } from "../state/state.ts";
import { prepareVariables } from "./variables.ts";
import { type ProgramResult, readLines, type StepContext } from "../step-context.ts";

const ENV = { TF_IN_AUTOMATION: "1", TF_INPUT: "0", CHECKPOINT_DISABLE: "1" };
/** The time in a lock may have been rounded down by up to this many milliseconds. */
const CLOCK_SLACK = 1000;
const PRINTED_LIMIT = 256 * 1024 * 1024;

/** The `tofu` or `terraform` program that the runner has. */
export interface Tool {
  binary: string;
  /** Such as `OpenTofu v1.11.5`. */
  version: string;
}

/** One line of `-json` output. */
interface TerraformMessage {
  "@message": string;
  type: string;
  changes?: { add: number; change: number; remove: number };
  diagnostic?: { severity: string; detail?: string; range?: { filename: string; start: { line: number } } };
}

export async function findTool(context: StepContext): Promise<Tool> {
  const names = context.request.binary ? [context.request.binary] : ["tofu", "terraform"];
  for (const binary of names) {
    const output = await context.runOrThrow("tool", binary, ["version"], { env: ENV }).catch(() => "");
    const version = /^\w+ v\S+/m.exec(output)?.[0];
    if (version) return { binary, version };
  }
  throw new StageError(
    "tool",
    `The runner cannot run ${names.join(" or ")}. Install OpenTofu or Terraform on its PATH.`,
  );
}

/** Runs the commands of OpenTofu or Terraform in the root module of the step's checkout. */
export class Terraform {
  readonly tool: Tool;
  readonly context: StepContext;
  readonly module: RootModule;
  readonly declarations: Declarations;
  readonly planFile: string;
  readonly #variables: string[];

  constructor(tool: Tool, context: StepContext) {
    const { step, inputs } = context.request;
    this.tool = tool;
    this.context = context;
    this.planFile = join(context.folder, "plan");
    this.module = new RootModule(context.checkout, inputs.path, tool.version.startsWith("OpenTofu"));
    // The other steps skip this check, so that whatever was applied can always be destroyed.
    if (["init", "plan", "apply"].includes(step)) this.module.requireCode();
    this.declarations = this.module.readDeclarations();
    this.#variables = prepareVariables(context, this.module, this.declarations.types);
  }

  /** Runs a command such as `state pull`, with the claim's variables if it takes them. */
  run(stage: StepStage, command: string, args: string[] = [], stdout?: string): Promise<ProgramResult> {
    const variables = this.#takesVariables(command) ? this.#variables : [];
    const all = [...command.split(" "), "-no-color", ...variables, ...args];
    return this.context.run(stage, this.tool.binary, all, { env: ENV, cwd: this.module.folder, stdout });
  }

  async runOrThrow(...call: Parameters<Terraform["run"]>): Promise<void> {
    const { succeeded, output } = await this.run(...call);
    if (!succeeded) throw new StageError(call[0], output.slice(Math.max(0, output.indexOf("Error:"))));
  }

  /** Returns all that a command prints, with nothing hidden. */
  async readOutput(
    stage: StepStage,
    command: string,
    args: string[] = [],
    limit: number = PRINTED_LIMIT,
  ): Promise<string> {
    const file = join(this.context.folder, "printed");
    await this.runOrThrow(stage, command, args, file);
    const { size } = statSync(file);
    if (size > limit) {
      throw new StageError(
        stage,
        `The output of \`${command}\` takes ${size} bytes, over the limit of ${limit / 2 ** 20} MiB. Split the claim.`,
      );
    }
    return readFileSync(file, "utf8");
  }

  /** Reads the state from the backend, if there is one. */
  async pullState(): Promise<TerraformState | undefined> {
    const text = await this.readOutput("state", "state pull");
    const start = text.search(/^\{/m);
    return start < 0 ? undefined : parseState(text.slice(start));
  }

  /** Releases the state's lock if one of the claim's dead runs took it. Anyone else's lock stays. */
  async unlock(): Promise<void> {
    const { windows } = this.context.request;
    if (windows.length === 0) return;
    // This command changes nothing, but it takes the lock, and prints who holds the lock when it cannot.
    const { raw } = await this.run("state", "state rm", ["-dry-run", "terraform_data.kubactor_lock_probe"]);
    const field = (name: string): string => new RegExp(`^\\W*${name}: +(.+)$`, "m").exec(raw)?.[1] ?? "";
    const created = Date.parse(field("Created").replace(/ UTC$/, ""));
    const ours = windows.some(
      ({ host, from, to }) => field("Who").endsWith(`@${host}`) && created >= from - CLOCK_SLACK && created <= to,
    );
    if (ours) await this.runOrThrow("state", "force-unlock", ["-force", "--", field("ID")]);
  }

  /**
   * Runs a command with `-json`, adds its messages to the log, and returns its counts. `afterwards` runs before the
   * messages are read, so that it can still find values to hide in them. Its failure counts if the command succeeded.
   */
  async runWithJsonLog(
    stage: StepStage,
    [command, ...args]: [string, ...string[]],
    log: BoundedLog,
    afterwards?: () => Promise<void>,
  ): Promise<ChangeCounts> {
    const file = join(this.context.folder, "messages");
    rmSync(file, { force: true });
    const restore = command === "apply" && !this.#takesVariables(command) ? this.#setVariableFilesAside() : undefined;
    const [ran] = await Promise.allSettled([this.run(stage, command, ["-json", ...args], file)]);
    restore?.();
    const [followed] = await Promise.allSettled([afterwards?.()]);

    let counts: ChangeCounts = { added: 0, updated: 0, deleted: 0 };
    const errors = new BoundedLog(this.context.redact);
    const take = ({ "@message": summary, changes, diagnostic, type }: TerraformMessage): void => {
      if (changes) counts = { added: changes.add, updated: changes.change, deleted: changes.remove };
      // A diagnostic's snippet is left out, since it shows the values of expressions.
      const place = diagnostic?.range && `(${diagnostic.range.filename} line ${diagnostic.range.start.line})`;
      const text = [summary, place, diagnostic?.detail].filter(Boolean).join(" ");
      log.add(text);
      if (diagnostic?.severity === "error" || type === "text") errors.add(text);
    };
    for await (const line of existsSync(file) ? readLines(file) : []) take(parse(line));
    if (ran.status === "rejected") throw ran.reason;
    if (ran.value.output) take({ "@message": ran.value.output, type: "text" });
    if (!ran.value.succeeded) {
      throw new StageError(stage, errors.text() || `${this.tool.binary} ended without saying why.`);
    }
    if (followed.status === "rejected") throw followed.reason;
    return counts;
  }

  /**
   * Whether a command needs the claim's variables. Module sources, backends and encryption may use variables since
   * OpenTofu 1.8. Module sources may also use them since Terraform 1.15.
   */
  #takesVariables(command: string): boolean {
    if (["init", "plan", "destroy"].includes(command)) return true;
    // A saved plan is a zip file that holds its own variables. Only an encrypted plan needs them again, to be opened.
    if (command === "apply") return readFileSync(this.planFile).toString("latin1", 0, 2) !== "PK";
    const [major = 0, minor = 0] = (this.tool.version.match(/\d+/g) ?? []).map(Number);
    const isAtLeast = (least: number): boolean => major > 1 || (major === 1 && minor >= least);
    return this.tool.version.startsWith("OpenTofu") ? isAtLeast(8) : isAtLeast(15) && /^(show|state )/.test(command);
  }

  /**
   * Moves the repository's automatic variable files away during an apply. OpenTofu would read them again, and refuse
   * the saved plan wherever the claim overrides one of their values. Returns the function that puts them back.
   */
  #setVariableFilesAside(): () => void {
    const moves = readdirSync(this.module.folder)
      .filter((name) => /(^terraform|\.auto)\.tfvars(\.json)?$/.test(name))
      .map((name, index) => [join(this.module.folder, name), join(this.context.folder, `aside-${index}`)] as const);
    for (const [home, aside] of moves) renameSync(home, aside);
    return () => moves.forEach(([home, aside]) => renameSync(aside, home));
  }
}

/** A line that is not JSON, such as the report of a crash, is kept as text. */
function parse(line: string): TerraformMessage {
  try {
    return { "@message": "", ...JSON.parse(line) };
  } catch {
    return { "@message": line, type: "text" };
  }
}
