import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Log } from "./log.ts";
import { type Counts, type Pins, type Stage, StageError, secretsOf } from "./protocol.ts";
import type { Secrets } from "./secrets.ts";
import { holdsResources, stateIn } from "./state.ts";
import type { Ended, Workshop } from "./workshop.ts";

const ENV = { TF_IN_AUTOMATION: "1", TF_INPUT: "0", CHECKPOINT_DISABLE: "1" };
const LOCK_FILE = ".terraform.lock.hcl";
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
    const { folder, order } = this.#workshop;
    writeFileSync(join(folder, "kubeconfig"), secrets.kubeconfig());
    // A relative path, since a saved plan remembers it, and is applied in another folder.
    const backend = {
      kubernetes: { secret_suffix: order.key, namespace: secrets.namespace, config_path: "../kubeconfig" },
    };
    const declare = (name: string): void => this.write(name, JSON.stringify({ terraform: { backend } }));
    const init = async (...flags: string[]): Promise<void> => {
      const { succeeded, output } = await this.#run("init", ["init", "-no-color", ...flags]);
      if (!succeeded) throw new StageError("init", output.slice(Math.max(0, output.indexOf("Error:"))));
    };

    const chosen = (): { type?: string; config?: { secret_suffix?: string; namespace?: string } } =>
      JSON.parse(this.read(".terraform/terraform.tfstate")?.toString() ?? "{}").backend ?? {};
    const isFleeting = (): boolean => ["local", "inmem", undefined].includes(chosen().type);

    if (order.pins?.lock) this.write(LOCK_FILE, Buffer.from(order.pins.lock, "base64"));
    declare("kubactor.tf.json");
    // Unlike `init`, this reads the code without touching any backend.
    const { raw } = await this.#run("init", ["get", "-no-color"]);
    if (/Duplicate backend configuration|Both a backend and/.test(raw)) this.remove("kubactor.tf.json");
    await init();
    if (isFleeting()) {
      // Override files are applied in the order of their names.
      declare("zzzz_kubactor_override.tf.json");
      await init("-reconfigure");
    }
    if (isFleeting()) {
      throw new StageError("init", "An override file insists on a backend that keeps no state here. Remove it.");
    }

    const { state } = secretsOf(order.key);
    const { secret_suffix: key, namespace } = chosen().config ?? {};
    if ((key !== order.key || namespace !== secrets.namespace) && holdsResources(stateIn(await secrets.get(state)))) {
      throw new StageError(
        "init",
        `The code now has a backend of its own, but the Secret ${secrets.namespace}/${state} still lists resources. Move that state there, and delete the Secret.`,
      );
    }
    if (order.pins?.modules && order.pins.modules !== this.pins().modules) {
      throw new StageError(
        "init",
        "A module has changed since the plan was reviewed, so it is not run. Plan again, and pin the module's version.",
      );
    }
  }

  /** What `init` has downloaded. */
  pins(): Required<Record<keyof Pins, string>> {
    const root = join(this.#workshop.checkout, ".terraform", "modules");
    const hash = createHash("sha256");
    const add = (path: string): void => {
      const entry = lstatSync(join(root, path));
      if (entry.isDirectory()) {
        // Neither of these is code, and neither is the same after each download.
        const names = readdirSync(join(root, path)).filter(
          (name) => name !== ".git" && join(path, name) !== "modules.json",
        );
        for (const name of names.sort()) add(join(path, name));
      } else {
        const content = entry.isFile()
          ? readFileSync(join(root, path))
          : readlinkSync(join(root, path)).replace(this.#workshop.checkout, "");
        hash.update(`${path}\0${content.length}\0`).update(content);
      }
    };
    if (existsSync(root)) add("");
    return { lock: this.read(LOCK_FILE)?.toString("base64") ?? "", modules: hash.digest("base64") };
  }

  /** Frees the state if one of the order's dead runs locked it. Anyone else's lock stays. */
  async unlock(): Promise<void> {
    const { windows } = this.#workshop.order;
    if (windows.length === 0) return;
    // It changes nothing and needs no variables, but it takes the lock, and so describes the holder when it cannot.
    const { raw } = await this.#run("state", [
      "state",
      "rm",
      "-no-color",
      "-dry-run",
      "terraform_data.kubactor_lock_probe",
    ]);
    const field = (name: string): string => new RegExp(`^\\W*${name}: +(.+)$`, "m").exec(raw)?.[1] ?? "";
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
