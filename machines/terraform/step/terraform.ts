import { existsSync, readdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { Log } from "./log.ts";
import { type Counts, type Stage, StageError } from "./protocol.ts";
import { type Declarations, RootModule } from "./root-module.ts";
import { parseState, type State } from "./state.ts";
import { prepareVariables } from "./variables.ts";
import { type Ended, linesOf, type Workshop } from "./workshop.ts";

const ENV = { TF_IN_AUTOMATION: "1", TF_INPUT: "0", CHECKPOINT_DISABLE: "1" };
/** A lock's time may be rounded down. */
const CLOCK_SLACK = 1000;
const PRINTED_LIMIT = 256 * 1024 * 1024;

/** The program that a runner has. */
export interface Tool {
  binary: string;
  /** Such as `OpenTofu v1.11.5`. */
  version: string;
}

/** One line of `-json` output. */
interface Message {
  "@message": string;
  type: string;
  changes?: { add: number; change: number; remove: number };
  diagnostic?: { severity: string; detail?: string; range?: { filename: string; start: { line: number } } };
}

export async function findTool(workshop: Workshop): Promise<Tool> {
  const names = workshop.order.binary ? [workshop.order.binary] : ["tofu", "terraform"];
  for (const binary of names) {
    const output = await workshop.must("tool", binary, ["version"], { env: ENV }).catch(() => "");
    const version = /^\w+ v\S+/m.exec(output)?.[0];
    if (version) return { binary, version };
  }
  throw new StageError(
    "tool",
    `The runner cannot run ${names.join(" or ")}. Install OpenTofu or Terraform on its PATH.`,
  );
}

/** OpenTofu or Terraform, in the root module of a workshop's checkout. */
export class Terraform {
  readonly tool: Tool;
  readonly workshop: Workshop;
  readonly module: RootModule;
  readonly declarations: Declarations;
  readonly planFile: string;
  readonly #variables: string[];

  constructor(tool: Tool, workshop: Workshop) {
    const { step, inputs } = workshop.order;
    this.tool = tool;
    this.workshop = workshop;
    this.planFile = join(workshop.folder, "plan");
    this.module = new RootModule(workshop.checkout, inputs.path, tool.version.startsWith("OpenTofu"));
    // Whatever was applied must stay possible to destroy.
    if (["init", "plan", "apply"].includes(step)) this.module.requireCode();
    this.declarations = this.module.declarations();
    this.#variables = prepareVariables(workshop, this.module, this.declarations.types);
  }

  /** Runs a command such as `state pull`, with the claim's variables if it takes them. */
  run(stage: Stage, command: string, args: string[] = [], stdout?: string): Promise<Ended> {
    const variables = this.#takesVariables(command) ? this.#variables : [];
    const all = [...command.split(" "), "-no-color", ...variables, ...args];
    return this.workshop.run(stage, this.tool.binary, all, { env: ENV, cwd: this.module.folder, stdout });
  }

  async must(...call: Parameters<Terraform["run"]>): Promise<void> {
    const { succeeded, output } = await this.run(...call);
    if (!succeeded) throw new StageError(call[0], output.slice(Math.max(0, output.indexOf("Error:"))));
  }

  /** Returns all that a command prints, with nothing hidden. */
  async print(stage: Stage, command: string, args: string[] = [], limit: number = PRINTED_LIMIT): Promise<string> {
    const file = join(this.workshop.folder, "printed");
    await this.must(stage, command, args, file);
    const { size } = statSync(file);
    if (size > limit) {
      throw new StageError(
        stage,
        `The output of \`${command}\` takes ${size} bytes, over the limit of ${limit / 2 ** 20} MiB. Split the claim.`,
      );
    }
    return readFileSync(file, "utf8");
  }

  /** The state in the backend, if there is one. */
  async pullState(): Promise<State | undefined> {
    const text = await this.print("state", "state pull");
    const start = text.search(/^\{/m);
    return start < 0 ? undefined : parseState(text.slice(start));
  }

  /** Frees the state if one of the order's dead runs locked it. Anyone else's lock stays. */
  async unlock(): Promise<void> {
    const { windows } = this.workshop.order;
    if (windows.length === 0) return;
    // It changes nothing, but it takes the lock, and so describes the holder when it cannot.
    const { raw } = await this.run("state", "state rm", ["-dry-run", "terraform_data.kubactor_lock_probe"]);
    const field = (name: string): string => new RegExp(`^\\W*${name}: +(.+)$`, "m").exec(raw)?.[1] ?? "";
    const created = Date.parse(field("Created").replace(/ UTC$/, ""));
    const ours = windows.some(
      ({ host, from, to }) => field("Who").endsWith(`@${host}`) && created >= from - CLOCK_SLACK && created <= to,
    );
    if (ours) await this.must("state", "force-unlock", ["-force", "--", field("ID")]);
  }

  /**
   * Runs a command with `-json`, adds its messages to the log, and returns its counts. `afterwards` runs before the
   * messages are read, so that it can still find values to hide in them. Its failure counts if the command succeeded.
   */
  async change(
    stage: Stage,
    [command, ...args]: [string, ...string[]],
    log: Log,
    afterwards?: () => Promise<void>,
  ): Promise<Counts> {
    const file = join(this.workshop.folder, "messages");
    rmSync(file, { force: true });
    const restore = command === "apply" && !this.#takesVariables(command) ? this.#setVariableFilesAside() : undefined;
    const [ran] = await Promise.allSettled([this.run(stage, command, ["-json", ...args], file)]);
    restore?.();
    const [followed] = await Promise.allSettled([afterwards?.()]);

    let counts: Counts = { added: 0, updated: 0, deleted: 0 };
    const errors = new Log(this.workshop.redact);
    const take = ({ "@message": summary, changes, diagnostic, type }: Message): void => {
      if (changes) counts = { added: changes.add, updated: changes.change, deleted: changes.remove };
      // A diagnostic's snippet is left out, since it shows the values of expressions.
      const place = diagnostic?.range && `(${diagnostic.range.filename} line ${diagnostic.range.start.line})`;
      const text = [summary, place, diagnostic?.detail].filter(Boolean).join(" ");
      log.add(text);
      if (diagnostic?.severity === "error" || type === "text") errors.add(text);
    };
    for await (const line of existsSync(file) ? linesOf(file) : []) take(parse(line));
    if (ran.status === "rejected") throw ran.reason;
    if (ran.value.output) take({ "@message": ran.value.output, type: "text" });
    if (!ran.value.succeeded) {
      throw new StageError(stage, errors.text() || `${this.tool.binary} ended without saying why.`);
    }
    if (followed.status === "rejected") throw followed.reason;
    return counts;
  }

  /** Module sources, backends and encryption may use variables since OpenTofu 1.8, and the first since Terraform 1.15. */
  #takesVariables(command: string): boolean {
    if (["init", "plan", "destroy"].includes(command)) return true;
    // A saved plan is a zip file that has its own. Only an encrypted one needs them again, to be opened.
    if (command === "apply") return readFileSync(this.planFile).toString("latin1", 0, 2) !== "PK";
    const [major = 0, minor = 0] = (this.tool.version.match(/\d+/g) ?? []).map(Number);
    const isAtLeast = (least: number): boolean => major > 1 || (major === 1 && minor >= least);
    return this.tool.version.startsWith("OpenTofu") ? isAtLeast(8) : isAtLeast(15) && /^(show|state )/.test(command);
  }

  /**
   * A saved plan has its variables. OpenTofu would read these files again, and refuse the plan wherever the claim
   * overrides one. Returns the function that puts them back.
   */
  #setVariableFilesAside(): () => void {
    const moves = readdirSync(this.module.folder)
      .filter((name) => /(^terraform|\.auto)\.tfvars(\.json)?$/.test(name))
      .map((name, index) => [join(this.module.folder, name), join(this.workshop.folder, `aside-${index}`)] as const);
    for (const [home, aside] of moves) renameSync(home, aside);
    return () => moves.forEach(([home, aside]) => renameSync(aside, home));
  }
}

/** What is not JSON, such as a crash, is kept as it is. */
function parse(line: string): Message {
  try {
    return { "@message": "", ...JSON.parse(line) };
  } catch {
    return { "@message": line, type: "text" };
  }
}
