import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Log } from "./log.ts";
import { type Counts, type Stage, StageError, secretsOf } from "./protocol.ts";
import type { Secrets } from "./secrets.ts";
import { holdsResources, stateIn } from "./state.ts";
import type { Ended, Workshop } from "./workshop.ts";

const ENV = { TF_IN_AUTOMATION: "1", TF_INPUT: "0", CHECKPOINT_DISABLE: "1" };
/** A lock's time may be rounded down. */
const CLOCK_SLACK = 1000;

/** One line of `-json` output. */
interface Message {
  "@message": string;
  type: string;
  changes?: { add: number; change: number; remove: number };
  diagnostic?: { severity: string; detail?: string; range?: { filename: string; start: { line: number } } };
}

/** OpenTofu or Terraform, in a workshop's checkout. */
export class Terraform {
  readonly version: string;
  readonly #workshop: Workshop;
  readonly #binary: string;

  private constructor(workshop: Workshop, binary: string, version: string) {
    this.#workshop = workshop;
    this.#binary = binary;
    this.version = version;
  }

  static async find(workshop: Workshop): Promise<Terraform> {
    const names = workshop.order.binary ? [workshop.order.binary] : ["tofu", "terraform"];
    for (const name of names) {
      const output = await workshop.must("tool", name, ["version"], { env: ENV }).catch(() => "");
      const version = /^\w+ v\S+/m.exec(output)?.[0];
      if (version) return new Terraform(workshop, name, version);
    }
    throw new StageError(
      "tool",
      `The runner cannot run ${names.join(" or ")}. Install OpenTofu or Terraform on its PATH.`,
    );
  }

  /**
   * Initialises with the `kubernetes` backend, unless the code has its own. Terraform itself is left to tell, since
   * only a parser of HCL could. A `local` backend does not count: its state would go with this folder.
   */
  async init(secrets: Secrets): Promise<void> {
    const { folder, checkout, order } = this.#workshop;
    writeFileSync(join(folder, "kubeconfig"), secrets.kubeconfig());
    // A relative path, since a saved plan remembers it, and is applied in another folder.
    const backend = {
      kubernetes: { secret_suffix: order.key, namespace: secrets.namespace, config_path: "../kubeconfig" },
    };
    const declare = (name: string): void => this.write(name, JSON.stringify({ terraform: { backend } }));
    const init = (...flags: string[]): Promise<Ended> => this.#run("init", ["init", "-no-color", ...flags]);

    declare("kubactor.tf.json");
    // Unlike `init`, this reads the code without touching any backend.
    const hasOwn = /Duplicate backend configuration|Both a backend and/.test(
      (await this.#run("init", ["get", "-no-color"])).output,
    );
    if (hasOwn) this.remove("kubactor.tf.json");
    let ended = await init();
    const settings = join(checkout, ".terraform", "terraform.tfstate");
    const chosen: string | undefined = ended.succeeded
      ? JSON.parse(readFileSync(settings, "utf8")).backend?.type
      : undefined;
    if (chosen === "local") {
      // Override files are applied in the order of their names.
      declare("zzzz_kubactor_override.tf.json");
      ended = await init("-reconfigure");
    } else if (hasOwn && chosen && holdsResources(stateIn(await secrets.get(secretsOf(order.key).state)))) {
      throw new StageError(
        "init",
        `The code now has a backend of its own, but the Secret ${secrets.namespace}/${secretsOf(order.key).state} still lists resources. Move that state there, and delete the Secret.`,
      );
    }
    if (!ended.succeeded) throw new StageError("init", ended.output.slice(Math.max(0, ended.output.indexOf("Error:"))));
  }

  /** Frees the state if one of the order's dead runs locked it. Anyone else's lock stays. */
  async unlock(): Promise<void> {
    const { windows } = this.#workshop.order;
    if (windows.length === 0) return;
    // It changes nothing and needs no variables, but it takes the lock, and so describes the holder when it cannot.
    const { output } = await this.#run("state", [
      "state",
      "rm",
      "-no-color",
      "-dry-run",
      "terraform_data.kubactor_lock_probe",
    ]);
    const field = (name: string): string => new RegExp(`^\\W*${name}: +(.+)$`, "m").exec(output)?.[1] ?? "";
    const created = Date.parse(field("Created").replace(/ UTC$/, ""));
    const ours = windows.some(
      ({ host, from, to }) => field("Who").endsWith(`@${host}`) && created >= from - CLOCK_SLACK && created <= to,
    );
    if (ours) await this.must("state", ["force-unlock", "-no-color", "-force", "--", field("ID")]);
  }

  /** The flags that give the order's variables. Those from Secrets go through a file, which no list of processes shows. */
  variables(): string[] {
    const { folder, order } = this.#workshop;
    const { variables, secretVariables } = order.inputs;
    writeFileSync(join(folder, "secret.tfvars.json"), JSON.stringify(secretVariables), { mode: 0o600 });
    return [
      "-var-file=../secret.tfvars.json",
      ...Object.entries(variables).map(([name, value]) => `-var=${name}=${value}`),
    ];
  }

  /** A saved plan has its variables. OpenTofu would read these files again, and refuse it wherever the claim overrides one. */
  dropVariableFiles(): void {
    for (const name of readdirSync(this.#workshop.checkout)) {
      if (/(^terraform|\.auto)\.tfvars(\.json)?$/.test(name)) this.remove(name);
    }
  }

  /** Runs a command with `-json`, adds its messages to the log, and returns its counts. */
  async change(stage: Stage, [command, ...args]: [string, ...string[]], log: Log): Promise<Counts> {
    let counts: Counts = { added: 0, updated: 0, deleted: 0 };
    const errors = new Log(this.#workshop.hide);
    const onLine = (line: string): void => {
      const { "@message": summary, changes, diagnostic, type } = parse(line);
      if (changes) counts = { added: changes.add, updated: changes.change, deleted: changes.remove };
      // A diagnostic's snippet is left out, since it shows the values of expressions.
      const place = diagnostic?.range && `(${diagnostic.range.filename} line ${diagnostic.range.start.line})`;
      const text = [summary, place, diagnostic?.detail].filter(Boolean).join(" ");
      log.add(text);
      if (diagnostic?.severity === "error" || type === "text") errors.add(text);
    };
    const { succeeded } = await this.#run(stage, [command, "-json", ...args], onLine);
    if (!succeeded) throw new StageError(stage, errors.text() || `${this.#binary} ended without saying why.`);
    return counts;
  }

  must(stage: Stage, args: string[], onLine?: (line: string) => void): Promise<string> {
    return this.#workshop.must(stage, this.#binary, args, { env: ENV, onLine });
  }

  /** Replaces a file of the checkout, without following a link that the repository may have there. */
  write(name: string, content: string | Buffer): void {
    this.remove(name);
    writeFileSync(join(this.#workshop.checkout, name), content, { flag: "wx", mode: 0o600 });
  }

  remove(name: string): void {
    rmSync(join(this.#workshop.checkout, name), { force: true, recursive: true });
  }

  read(name: string): Buffer | undefined {
    const file = join(this.#workshop.checkout, name);
    return existsSync(file) ? readFileSync(file) : undefined;
  }

  #run(stage: Stage, args: string[], onLine?: (line: string) => void): Promise<Ended> {
    return this.#workshop.run(stage, this.#binary, args, { env: ENV, onLine });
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
