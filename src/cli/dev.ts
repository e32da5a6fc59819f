import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { basename, delimiter, dirname, join, relative } from "node:path";
import { watch } from "chokidar";
import { concatMap, debounceTime, Subject } from "rxjs";
import { Client } from "../kube/client.ts";
import { connect } from "../kube/connect.ts";
import { realEnvironment } from "../kube/time.ts";
import { messageOf } from "../resource/errors.ts";
import { type ControlPlane, startControlPlane } from "../testing/control-plane.ts";
import { applyFile } from "./install.ts";
import type { Loaded } from "./load.ts";
import { interruption, print, whenAborted } from "./terminal.ts";

const SOURCE = /\.[cm]?[jt]s$/;
const MANIFEST = /\.(ya?ml|json)$/;
/** Editors save a file in several steps. */
const QUIET_AFTER_EDIT = 150;
/** Between asking a worker to end and killing it. */
const WORKER_PATIENCE = 5000;

/** `args` are the command's own, and are handed on to the worker. */
export async function dev(modules: readonly Loaded[], args: readonly string[]): Promise<void> {
  const signal = interruption();
  const plane = await startControlPlane({ onProgress: print, signal }).catch((error: unknown) => {
    if (!signal.aborted) throw error;
  });
  if (!plane) return;
  const worker = new Worker(plane, args);
  try {
    const client = new Client(await connect({ kubeconfig: plane.kubeconfig }), realEnvironment());
    const serving = serve(modules, plane, client, worker, signal);
    const died = plane.exited.then((error) => Promise.reject(error));
    await Promise.race([serving, died, whenAborted(signal)]);
  } finally {
    await worker.close();
    await plane.stop();
  }
}

async function serve(
  modules: readonly Loaded[],
  plane: ControlPlane,
  client: Client,
  worker: Worker,
  signal: AbortSignal,
): Promise<void> {
  const examples = modules.map(({ folder }) => join(folder, "examples"));
  const applyExample = (file: string): Promise<void> =>
    applyFile(client, file).then(
      (names) => print(`Applied ${names.join(", ") || "nothing"} from ${basename(file)}.`),
      (error: unknown) => print(messageOf(error)),
    );

  if (!(await worker.restart())) throw new Error("The controllers did not start.");
  for (const folder of examples.filter((path) => existsSync(path))) {
    for (const name of readdirSync(folder).sort()) if (MANIFEST.test(name)) await applyExample(join(folder, name));
  }

  const edits = new Subject<void>();
  edits
    .pipe(
      debounceTime(QUIET_AFTER_EDIT),
      concatMap(async () => {
        print("Reloading…");
        if (!(await worker.restart()) && !signal.aborted) print("Waiting for the next edit.");
      }),
    )
    .subscribe();
  const folders = modules.filter(({ builtIn }) => !builtIn).map(({ folder }) => folder);
  const ignored = (path: string): boolean => !folders.includes(path) && /^(\..+|node_modules)$/.test(basename(path));
  const watcher = watch(folders, { ignored, ignoreInitial: true, depth: 4 })
    .on("all", (event, path) => {
      if (SOURCE.test(path)) edits.next();
      else if (MANIFEST.test(path) && examples.includes(dirname(path)) && event !== "unlink") void applyExample(path);
    })
    .on("error", (error) => print(`Cannot watch for edits: ${messageOf(error)}`));
  if (folders.length > 0) await once(watcher, "ready");

  print(greeting(plane, folders));
  await whenAborted(signal);
  await watcher.close();
}

function greeting({ kubeconfig, kubectl, collectsGarbage }: ControlPlane, watched: readonly string[]): string {
  const quoted = (text: string): string => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
  const onPath = (process.env.PATH ?? "").split(delimiter).some((folder) => existsSync(join(folder, "kubectl")));
  const path = kubectl && !onPath ? ` PATH=${quoted(dirname(kubectl))}:"$PATH"` : "";
  return [
    "",
    "Ready. To use this cluster, paste into another terminal:",
    "",
    `  export KUBECONFIG=${quoted(kubeconfig)}${path}`,
    "",
    ...(collectsGarbage ? [] : ["It has no garbage collector, so children outlive their owners."]),
    ...watched.map((folder) => `An edit in ${relative(".", folder) || "this folder"} reloads the controllers.`),
    "Ctrl-C stops everything and discards the cluster.",
    "",
  ].join("\n");
}

/** The controllers' process. A reload is thus a real restart, which every machine must survive anyway. */
class Worker {
  readonly #plane: ControlPlane;
  readonly #args: readonly string[];
  #child: ChildProcess | undefined;
  #closed: boolean = false;

  constructor(plane: ControlPlane, args: readonly string[]) {
    this.#plane = plane;
    this.#args = args;
  }

  /** Resolves to whether the new process got as far as installing its CRDs. If not, it has said why. */
  async restart(): Promise<boolean> {
    await this.#end();
    if (this.#closed) return false;
    const child = fork(process.argv[1] as string, ["dev-worker", "--graceful-shutdown-timeout", "2s", ...this.#args], {
      env: { ...process.env, KUBECONFIG: this.#plane.kubeconfig },
      // In a process group of its own, so that Ctrl-C reaches it once, through us.
      detached: true,
    });
    this.#child = child;
    return Promise.race([once(child, "message").then(() => true), once(child, "exit").then(() => false)]);
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.#end();
  }

  async #end(): Promise<void> {
    const child = this.#child;
    if (!child || child.exitCode !== null || child.signalCode !== null) return;
    const impatience = setTimeout(() => child.kill("SIGKILL"), WORKER_PATIENCE);
    if (!child.killed) child.kill("SIGTERM");
    await once(child, "exit");
    clearTimeout(impatience);
  }
}
