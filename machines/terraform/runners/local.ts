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
import { truncate } from "../step/log.ts";
import { hashStrings, GRACE_PERIOD, OUTAGE_TIMEOUT } from "../step/protocol.ts";
import { removeWorkFolder } from "../step/work-folder.ts";
import { SERVICE_ACCOUNT, type Launch, type Liveness, type Runner } from "./runner.ts";

/** The path of the built step program, which is used even when this module runs from source. */
const STEP_PROGRAM = join(
  createRequire(import.meta.url).resolve("kubactor/package.json"),
  "../dist/machines/terraform/step/main.js",
);
const TOKEN_TIMEOUT = 30_000;

/**
 * Runs each step as a process group on the operator's own machine.
 *
 * Each run has a folder with a named pipe, `lifeline`, whose reading end every process of the run inherits. A restarted
 * operator can tell from the pipe whether any of those processes is alive, which a process id could not tell it.
 */
export class LocalRunner implements Runner {
  readonly rights: Right[] = [
    { resource: ServiceAccount, subresource: "token", verbs: ["create"], names: [SERVICE_ACCOUNT], namespace: "*" },
  ];
  readonly #connection: Connection;
  readonly #root: string;
  readonly #env: NodeJS.ProcessEnv;
  #freeCapacity: number;

  /** A run gets PATH and the variables named in `passEnv`, and nothing else of the operator's environment. */
  constructor(
    connection: Connection,
    { passEnv = [], maxRuns = Infinity }: { passEnv?: string[]; maxRuns?: number } = {},
  ) {
    this.#connection = connection;
    this.#root = join(
      tmpdir(),
      `kubactor-terraform-${hashStrings(String(process.getuid?.()), connection.server).slice(0, 12)}`,
    );
    this.#env = Object.fromEntries(["PATH", ...passEnv].map((name) => [name, process.env[name]]));
    this.#freeCapacity = maxRuns;
  }

  explainMissingVersion(): undefined {
    return undefined;
  }

  hasCapacity(): boolean {
    return this.#freeCapacity > 0;
  }

  async start(launch: Launch): Promise<void> {
    const folder = this.#runFolder(launch);
    // Several claims may have seen free capacity at once. A run that is skipped here is `absent`, and is started again.
    if (existsSync(folder) || !this.hasCapacity()) return;
    this.#freeCapacity--;
    try {
      await this.#spawn(launch, folder, await this.#requestToken(launch));
    } catch (error) {
      this.#freeCapacity++;
      rmSync(folder, { recursive: true, force: true });
      throw error;
    }
  }

  async liveness(launch: Launch): Promise<Liveness> {
    const folder = this.#runFolder(launch);
    if (!existsSync(folder)) return "absent";
    if (isAlive(folder)) return "running";
    const log = join(folder, "log");
    const said = existsSync(log) ? truncate(readFileSync(log, "utf8"), 500).trim() : "";
    removeWorkFolder(this.#workFolder(launch));
    rmSync(folder, { recursive: true, force: true });
    return { ended: said || "Its process is gone." };
  }

  async stop(launch: Launch, _kube: unknown, force: boolean): Promise<void> {
    signal(this.#runFolder(launch), force);
  }

  /** Kills every run against this cluster, for when the cluster itself is about to go. */
  discardAll(): void {
    for (const name of existsSync(this.#root) ? readdirSync(this.#root) : []) signal(join(this.#root, name), true);
    rmSync(this.#root, { recursive: true, force: true, maxRetries: 3 });
  }

  #runFolder({ namespace, request, args: [, secret] }: Launch): string {
    // The request is read from a Secret that the tenant's code can write, so its name must not be trusted as a path.
    if (!/^[a-z0-9-]+$/.test(request.name)) {
      throw new Error(
        `The Secret ${namespace}/${secret} has been altered: its run has an invalid name. Delete the Secret to go on.`,
      );
    }
    return join(this.#root, request.name);
  }

  /** Returns the folder that the step works in, which is the same for all steps of a claim. */
  #workFolder({ namespace, request }: Launch): string {
    return join(this.#root, `work-${hashStrings(namespace, request.key).slice(0, 16)}`);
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
      env: { ...this.#env, ...access, STEP_FOLDER: this.#workFolder(launch), STEP_LIFELINE: "true" },
      stdio: ["ignore", log, log, lifeline],
      detached: true,
    });
    for (const descriptor of [lifeline, log]) closeSync(descriptor);
    if (child.pid) writeFileSync(join(folder, "pid"), String(child.pid));
    child
      .on("error", () => {})
      .on("close", (code) => {
        this.#freeCapacity++;
        if (code === 0) rmSync(folder, { recursive: true, force: true });
      });
    child.unref();
  }

  /** Requests a token of the service account that a Job would use, so that the run does not depend on the operator. */
  async #requestToken({ namespace, request }: Launch): Promise<string> {
    const expirationSeconds = Math.ceil((request.deadline - request.startedAt + GRACE_PERIOD + OUTAGE_TIMEOUT) / 1000);
    const { status, body } = await this.#connection.send({
      method: "POST",
      path: `/api/v1/namespaces/${namespace}/serviceaccounts/${SERVICE_ACCOUNT}/token`,
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ spec: { expirationSeconds } }),
      signal: AbortSignal.timeout(TOKEN_TIMEOUT),
    });
    let text = "";
    for await (const chunk of body) text += chunk;
    if (status >= 300) {
      throw new Error(
        `Cannot get a token for the service account ${namespace}/${SERVICE_ACCOUNT}: ${truncate(text, 500)}`,
      );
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

/** Without `force`, only the step program is signalled: Terraform exits without saving state on a second signal. */
function signal(folder: string, force: boolean): void {
  if (!isAlive(folder)) return;
  try {
    const pid = Number(readFileSync(join(folder, "pid"), "utf8"));
    if (pid > 1) process.kill(force ? -pid : pid, force ? "SIGKILL" : "SIGTERM");
  } catch {
    // The step has just ended, or only programs that it started are left.
  }
  // A process that has left the group cannot be killed. Removing the pipe keeps the operator from waiting for it.
  if (force) rmSync(join(folder, "lifeline"), { force: true });
}
