import { execFile, spawn } from "node:child_process";
import {
  closeSync,
  constants,
  existsSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Connection, type Right, ServiceAccount } from "kubactor";
import { bounded } from "../step/log.ts";
import { digestOf } from "../step/protocol.ts";
import { PATIENCE } from "../step/secrets.ts";
import { removeWorkFolder } from "../step/work-folder.ts";
import { GRACE } from "../step/workshop.ts";
import { ACCOUNT, type Launch, type Liveness, type Runner } from "./runner.ts";

/** The built program, also when this module runs from its source. */
const STEP_PROGRAM = join(
  createRequire(import.meta.url).resolve("kubactor/package.json"),
  "../dist/machines/terraform/step/main.js",
);
const TOKEN_TIMEOUT = 30_000;

/**
 * Runs each step as a process group of its own, with a folder that holds its lifeline: a named pipe whose reading end
 * every process of the run inherits. A later operator can thus tell whether any of them lives, which no process id could.
 */
export class LocalRunner implements Runner {
  readonly rights: Right[] = [
    { resource: ServiceAccount, subresource: "token", verbs: ["create"], names: [ACCOUNT], namespace: "*" },
  ];
  readonly #connection: Connection;
  readonly #root: string;
  readonly #env: NodeJS.ProcessEnv;
  #room: number;

  /** A run gets PATH and the variables named in `passEnv`, and nothing else of the operator's environment. */
  constructor(
    connection: Connection,
    { passEnv = [], maxRuns = Infinity }: { passEnv?: string[]; maxRuns?: number } = {},
  ) {
    this.#connection = connection;
    this.#root = join(
      tmpdir(),
      `kubactor-terraform-${digestOf(String(process.getuid?.()), connection.server).slice(0, 12)}`,
    );
    this.#env = Object.fromEntries(["PATH", ...passEnv].map((name) => [name, process.env[name]]));
    this.#room = maxRuns;
  }

  lacks(): undefined {
    return undefined;
  }

  hasRoom(): boolean {
    return this.#room > 0;
  }

  async start(launch: Launch): Promise<void> {
    const folder = this.#folderOf(launch);
    // Claims that start together have all found room. Those that come too late are absent, and so are started again.
    if (existsSync(folder) || !this.hasRoom()) return;
    this.#room--;
    try {
      await this.#spawn(launch, folder, await this.#tokenFor(launch));
    } catch (error) {
      this.#room++;
      rmSync(folder, { recursive: true, force: true });
      throw error;
    }
  }

  async liveness(launch: Launch): Promise<Liveness> {
    const folder = this.#folderOf(launch);
    if (!existsSync(folder)) return "absent";
    if (isAlive(folder)) return "running";
    const log = join(folder, "log");
    const said = existsSync(log) ? bounded(readFileSync(log, "utf8"), 500).trim() : "";
    removeWorkFolder(this.#workFolderOf(launch));
    rmSync(folder, { recursive: true, force: true });
    return { ended: said || "Its process is gone." };
  }

  async stop(launch: Launch, _kube: unknown, force: boolean): Promise<void> {
    signal(this.#folderOf(launch), force);
  }

  /** Kills every run against this cluster, for when the cluster itself is about to go. */
  discardAll(): void {
    for (const name of existsSync(this.#root) ? readdirSync(this.#root) : []) signal(join(this.#root, name), true);
    rmSync(this.#root, { recursive: true, force: true, maxRetries: 3 });
  }

  #folderOf({ order }: Launch): string {
    // The order comes back from a Secret that the tenant's code can write.
    if (!/^[a-z0-9-]+$/.test(order.name)) {
      throw new Error("The Secret of the last run has been altered. Delete it to go on.");
    }
    return join(this.#root, order.name);
  }

  /** The same for all steps of a claim. */
  #workFolderOf({ namespace, order }: Launch): string {
    return join(this.#root, `work-${digestOf(namespace, order.key).slice(0, 16)}`);
  }

  async #spawn(launch: Launch, folder: string, token: string): Promise<void> {
    const { server, trust } = this.#connection;
    mkdirSync(this.#root, { recursive: true, mode: 0o700 });
    if (lstatSync(this.#root).uid !== process.getuid?.()) {
      throw new Error(`${this.#root} belongs to another user. Set TMPDIR to a folder of the operator's own.`);
    }
    mkdirSync(folder, { mode: 0o700 });
    writeFileSync(join(folder, "token"), token, { mode: 0o600 });
    if (trust.ca) writeFileSync(join(folder, "ca.crt"), trust.ca);
    await promisify(execFile)("mkfifo", [join(folder, "lifeline")]);

    const lifeline = openSync(join(folder, "lifeline"), constants.O_RDONLY | constants.O_NONBLOCK);
    const log = openSync(join(folder, "log"), "w");
    const access = {
      STEP_SERVER: server,
      STEP_SERVER_NAME: trust.serverName,
      STEP_INSECURE: String(trust.insecure === true),
      STEP_ACCOUNT: folder,
    };
    const child = spawn(process.execPath, [STEP_PROGRAM, ...launch.args], {
      env: { ...this.#env, ...access, STEP_FOLDER: this.#workFolderOf(launch), STEP_LIFELINE: "true" },
      stdio: ["ignore", log, log, lifeline],
      detached: true,
    });
    for (const descriptor of [lifeline, log]) closeSync(descriptor);
    if (child.pid) writeFileSync(join(folder, "pid"), String(child.pid));
    child
      .on("error", () => {})
      .on("close", (code) => {
        this.#room++;
        if (code === 0) rmSync(folder, { recursive: true, force: true });
      });
    child.unref();
  }

  /** The run gets the tenant's service account, as a Job would, and so needs nothing of the operator once it has begun. */
  async #tokenFor({ namespace, order }: Launch): Promise<string> {
    const expirationSeconds = Math.ceil((order.deadline - order.startedAt + GRACE + PATIENCE) / 1000);
    const { status, body } = await this.#connection.send({
      method: "POST",
      path: `/api/v1/namespaces/${namespace}/serviceaccounts/${ACCOUNT}/token`,
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ spec: { expirationSeconds } }),
      signal: AbortSignal.timeout(TOKEN_TIMEOUT),
    });
    let text = "";
    for await (const chunk of body) text += chunk;
    if (status >= 300) {
      throw new Error(`Cannot get a token for the service account ${namespace}/${ACCOUNT}: ${bounded(text, 500)}`);
    }
    return JSON.parse(text).status.token;
  }
}

function isAlive(folder: string): boolean {
  try {
    // Opening a pipe to write without waiting fails unless someone has it open to read.
    closeSync(openSync(join(folder, "lifeline"), constants.O_WRONLY | constants.O_NONBLOCK));
    return true;
  } catch (error) {
    if (["ENXIO", "ENOENT"].includes((error as NodeJS.ErrnoException).code ?? "")) return false;
    throw error;
  }
}

/** A gentle stop goes to the step program alone: Terraform takes a second signal as an order to drop its state. */
function signal(folder: string, force: boolean): void {
  if (!isAlive(folder)) return;
  try {
    const pid = Number(readFileSync(join(folder, "pid"), "utf8"));
    if (pid > 1) process.kill(force ? -pid : pid, force ? "SIGKILL" : "SIGTERM");
  } catch {
    // It has just ended, or only programs that it started are left.
  }
  // What has left the process group cannot be killed, and must not be waited for either.
  if (force) rmSync(join(folder, "lifeline"), { force: true });
}
