import { cp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import type { LocalNode } from "../node/local-node.ts";
import type { LoopbackRange } from "../node/processes/loopback-range.ts";
import type { RunPod } from "../node/processes/run-pod.ts";
import { type Binaries, findBinaries } from "./binaries.ts";
import { ETCD_SOCKETS, layOut } from "./layout.ts";
import { untilReady } from "./readiness.ts";
import { describeLog, type SupervisedProcess, supervise } from "./supervised-process.ts";
import { makeTempFolder } from "./temp-folder.ts";

export interface ControlPlaneOptions {
  /** Receives a line for each slow step, such as a download, and for each problem of the local node. */
  readonly onProgress?: (line: string) => void;
  /** Aborts the start, which then rejects with the signal's reason. It has no effect on a started control plane. */
  readonly signal?: AbortSignal;
  /** Read in place of `process.env` to find or fetch the programs. */
  readonly env?: NodeJS.ProcessEnv;
  /** Adds a local node, on which Pods become ready and Jobs succeed, though nothing runs. */
  readonly workloads?: boolean;
  /** Really runs the Pods of that node, and makes Services reach them. It implies `workloads`. */
  readonly runPod?: RunPod;
}

export interface LocalControlPlane {
  /** The API server's URL. */
  readonly server: string;
  /** A bearer token with every permission. */
  readonly token: string;
  readonly caFile: string;
  /** The path of a kubeconfig that holds the three above. */
  readonly kubeconfig: string;
  /** The path of kubectl, if there is one beside the programs or on PATH. */
  readonly kubectl: string | undefined;
  /** False without kube-controller-manager: dependents then outlive their owners, and namespaces never go away. */
  readonly collectsGarbage: boolean;
  /** Resolves if a program exits unexpectedly, with the end of its log. The others keep running until `stop`. */
  readonly exited: Promise<Error>;
  /** Kills the API server, as a crash would, and resolves when a new one serves the same data on the same port. */
  restartApiServer(): Promise<void>;
  /** Copies etcd's data, and resolves to a function that restarts etcd and the API server on that copy. */
  backUp(): Promise<() => Promise<void>>;
  /** Kills the programs and removes their data. Safe to call twice. */
  stop(): Promise<void>;
}

const READY_SECONDS = 90;
const ATTEMPTS = 3;

// The programs inherit only GOGC, since a user's ETCD_* or proxy variables would redirect them.
// etcd 3.4 runs on Arm only when told to.
const PROGRAM_ENV = { ETCD_UNSUPPORTED_ARCH: "arm64" } as const;

/**
 * Starts a private Kubernetes control plane on 127.0.0.1, and resolves once it is ready.
 *
 * It leaves no process or folder behind: not after `stop`, a failed start, or kill -9 of this process.
 * Ctrl-C in the terminal does not reach it, so the caller can finish its own work against it first.
 */
export async function startControlPlane(options: ControlPlaneOptions = {}): Promise<LocalControlPlane> {
  const { onProgress = (): void => {}, signal = new AbortController().signal, env = process.env } = options;
  if (process.platform === "win32") {
    throw new Error("The local control plane runs only on Linux and macOS. On Windows, use WSL or a real cluster.");
  }
  const { runPod, workloads = runPod !== undefined } = options;
  if (runPod && !workloads) throw new Error("runPod needs the local node, so it cannot go with workloads: false.");
  signal.throwIfAborted();
  const binaries = await findBinaries({ env, signal, onProgress });
  onProgress("Starting the control plane");
  for (let attempt = 1; ; attempt++) {
    try {
      return await launch(binaries, signal, { ...PROGRAM_ENV, GOGC: env.GOGC }, { workloads, runPod, onProgress });
    } catch (error) {
      // Another process can take a port between our finding it free and a program binding it.
      const lostPort = error instanceof Error && error.message.includes("address already in use");
      if (!lostPort || attempt === ATTEMPTS) throw error;
    }
  }
}

async function launch(
  binaries: Binaries,
  signal: AbortSignal,
  env: NodeJS.ProcessEnv,
  {
    workloads,
    runPod,
    onProgress,
  }: Pick<ControlPlaneOptions, "workloads" | "runPod"> & { onProgress: (line: string) => void },
): Promise<LocalControlPlane> {
  const folder = await makeTempFolder(resolve(tmpdir(), "kubactor-"));
  const programs: SupervisedProcess[] = [];
  let node: LocalNode | undefined;
  let range: LoopbackRange | undefined;
  // This is aborted when a program dies or `stop` is called. From then on, nothing may be started or waited for.
  const ended = new AbortController();
  let reportDeath: (error: Error) => void;
  const exited = new Promise<Error>((resolve) => {
    reportDeath = resolve;
  });

  function run(path: string, args: string[]): SupervisedProcess {
    ended.signal.throwIfAborted();
    const program = supervise(path, args, folder.path, env);
    programs.push(program);
    void program.exited.then(({ report }) => {
      const error = new Error(`The control plane failed: ${report}`);
      ended.abort(error);
      reportDeath(error);
    });
    return program;
  }

  async function stop(): Promise<void> {
    ended.abort(new Error("The control plane was stopped. Start a new one."));
    await node?.stop();
    range?.release();
    await Promise.all(programs.map((program) => program.stop()));
    await folder.remove();
  }

  try {
    range = runPod && (await (await import("../node/processes/loopback-range.ts")).reserveLoopbackRange());
    const layout = await layOut(folder.path, { workloads, serviceCidr: range?.serviceCidr });

    const startApiServer = async (...signals: AbortSignal[]): Promise<SupervisedProcess> => {
      const program = run(binaries.apiServer, layout.args.apiServer);
      const deadline = AbortSignal.timeout(READY_SECONDS * 1000);
      await untilReady(layout, AbortSignal.any([ended.signal, deadline, ...signals])).catch(async (error: unknown) => {
        if (!deadline.aborted) throw error;
        const log = await describeLog(binaries.apiServer, folder.path);
        throw new Error(`The control plane failed: kube-apiserver was not ready in ${READY_SECONDS} s. ${log}`);
      });
      return program;
    };

    let etcd = run(binaries.etcd, layout.args.etcd);
    let apiServer = Promise.resolve(await startApiServer(signal));
    if (binaries.controllerManager) run(binaries.controllerManager, layout.args.controllerManager);
    if (workloads) {
      node = await (await import("../node/local-node.ts")).startLocalNode({
        kubeconfig: layout.kubeconfig,
        hasControllers: binaries.controllerManager !== undefined,
        processes: runPod && range && { runPod, range, folder: resolve(folder.path, "volumes") },
        warn: onProgress,
      });
    }

    return {
      server: layout.server,
      token: layout.token,
      caFile: layout.caFile,
      kubeconfig: layout.kubeconfig,
      kubectl: binaries.kubectl,
      collectsGarbage: binaries.controllerManager !== undefined,
      exited,
      async restartApiServer(): Promise<void> {
        // Restarts are chained, so that overlapping ones do not compete for the port.
        apiServer = apiServer.then((old) => old.stop()).then(() => startApiServer());
        await apiServer;
      },
      async backUp(): Promise<() => Promise<void>> {
        const copy = `${layout.etcdData}-backup`;
        const whileStopped = async (from: string, to: string): Promise<void> => {
          apiServer = apiServer.then(async (old) => {
            await old.stop();
            await etcd.stop();
            for (const old of [to, ...ETCD_SOCKETS]) {
              await rm(resolve(folder.path, old), { recursive: true, force: true });
            }
            await cp(from, to, { recursive: true });
            etcd = run(binaries.etcd, layout.args.etcd);
            return startApiServer();
          });
          await apiServer;
        };
        await whileStopped(layout.etcdData, copy);
        return () => whileStopped(copy, layout.etcdData);
      },
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
