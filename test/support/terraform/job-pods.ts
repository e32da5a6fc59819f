import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Job } from "kubactor";
import type { RunPod } from "kubactor/testing";
import { expect, inject, onTestFinished } from "vitest";
import { startLocalNode } from "../../../src/testing/node/local-node.ts";
import { reserveLoopbackRange } from "../../../src/testing/node/processes/loopback-range.ts";
import { ROOT } from "../cli.ts";
import type { World } from "../world.ts";

/**
 * Runs the Pods of Terraform's Jobs in one namespace of the shared control plane. Each Pod's command runs with the files
 * that the Dockerfile copies and the token of its service account.
 */
export async function runJobPods(world: World, namespace: string) {
  const image = join(world.folder, "image");
  // The image gets only the step program, and the package.json that marks it as ES modules. A user's own image has no
  // more.
  const target = /^FROM base AS terraform$[^]*?^USER/m.exec(readFileSync(`${ROOT}Dockerfile`, "utf8"))![0];
  const [, from, to] = /^COPY --from=build \/opt\/kubactor\/(\S+) (\S+)$/m.exec(target)!;
  cpSync(ROOT + from, image + to, { recursive: true });
  cpSync(`${ROOT}package.json`, `${image}/opt/kubactor/package.json`);
  const running = new Set<ChildProcess>();
  /** The Jobs whose Pods have been run. */
  const jobs: any[] = [];
  let isOver = false;

  const runPod: RunPod = async ({ metadata, spec }, { volumes, command, signal }) => {
    jobs.push(await world.get(Job, metadata.ownerReferences![0]!.name, namespace));
    const root = join(world.folder, `pod-${metadata.labels!["kubactor.dev/claim"]}`);
    rmSync(root, { recursive: true, force: true });
    // A saved plan may hold absolute paths, so the work volume is at the same path in each Pod, as in a container.
    const [account, work] = [join(root, "account"), join(root, "work")];
    for (const folder of [account, work]) mkdirSync(folder, { recursive: true });
    cpSync(world.cluster.caFile, join(account, "ca.crt"));
    const token = await world.kubectl("create", "token", spec!.serviceAccountName!, "-n", namespace);
    writeFileSync(join(account, "token"), token);
    signal.throwIfAborted();

    const { args, env } = command();
    expect(env.STEP_ACCOUNT).toBe("/var/run/secrets/kubernetes.io/serviceaccount");
    const [program, ...rest] = args.map((arg) => (arg.startsWith("/opt/") ? image + arg : arg));
    const { hostname, port } = new URL(world.cluster.server);
    const child = spawn(program!, rest, {
      detached: true,
      stdio: "ignore",
      env: {
        ...env,
        PATH: inject("path"),
        KUBERNETES_SERVICE_HOST: hostname,
        KUBERNETES_SERVICE_PORT: port,
        STEP_ACCOUNT: account,
        STEP_FOLDER: env.STEP_FOLDER!.replace(volumes.work!, work),
      },
    });
    running.add(child);
    signal.addEventListener("abort", () => (isOver ? killAll() : child.kill("SIGTERM")));
    const [code] = await once(child, "exit").finally(() => running.delete(child));
    return code ?? 137;
  };
  const killAll = () => {
    for (const { pid } of running) process.kill(-pid!, "SIGKILL");
  };

  const range = await reserveLoopbackRange();
  const node = await startLocalNode({
    kubeconfig: world.cluster.kubeconfig,
    namespace,
    hasControllers: false,
    processes: { runPod, range, folder: join(world.folder, "volumes") },
    warn: console.error,
  });
  onTestFinished(async () => {
    isOver = true;
    killAll();
    await node.stop();
    range.release();
  });
  return { jobs, killAll };
}
