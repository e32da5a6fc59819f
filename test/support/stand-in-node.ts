import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { Job, Pod } from "kubactor";
import { inject, onTestFinished } from "vitest";
import { ROOT } from "./cli.ts";
import type { World } from "./world.ts";

const ACCOUNT_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/**
 * Stands in for the Job controller and the kubelet in one namespace. The real API server admits each Pod. The Pod's
 * command then runs as a process, with the files that the Dockerfile copies and the token of its service account.
 */
export function startStandInNode(world: World, namespace: string) {
  const image = join(world.folder, "image");
  // The image gets only the step program, and the package.json that marks it as ES modules. A user's own image has no
  // more.
  const target = /^FROM base AS terraform$[^]*?^USER/m.exec(readFileSync(`${ROOT}Dockerfile`, "utf8"))![0];
  const [, from, to] = /^COPY --from=build \/opt\/kubactor\/(\S+) (\S+)$/m.exec(target)!;
  cpSync(ROOT + from, image + to, { recursive: true });
  cpSync(`${ROOT}package.json`, `${image}/opt/kubactor/package.json`);
  const processes = new Map<string, ChildProcess | undefined>();
  const jobs: any[] = [];
  const setStatus = (kind: any, name: string, status: object) =>
    world.admin.request(
      kind,
      { name, namespace },
      { method: "PATCH", patch: "merge", subresource: "status", body: { status } },
    );

  async function run(job: any) {
    const { name } = job.metadata;
    const { metadata, spec } = job.spec.template;
    const [{ command, env, volumeMounts }] = spec.containers;
    const startTime = new Date().toISOString();
    await world.create(Pod, name, { metadata: { labels: metadata.labels }, spec }, namespace);

    // Each Pod's volumes begin empty, at the same paths.
    const root = join(world.folder, `pod-${metadata.labels["kubactor.dev/claim"]}`);
    rmSync(root, { recursive: true, force: true });
    const mounts: string[] = [ACCOUNT_MOUNT, ...volumeMounts.map(({ mountPath }: any) => mountPath)];
    for (const mount of mounts) mkdirSync(root + mount, { recursive: true });
    cpSync(world.cluster.caFile, `${root + ACCOUNT_MOUNT}/ca.crt`);
    writeFileSync(
      `${root + ACCOUNT_MOUNT}/token`,
      await world.kubectl("create", "token", spec.serviceAccountName, "-n", namespace),
    );
    const outside = (text: string) =>
      mounts.some((mount) => text.startsWith(mount)) ? root + text : text.startsWith("/opt/") ? image + text : text;
    const { hostname, port } = new URL(world.cluster.server);
    const child = spawn(command[0], command.slice(1).map(outside), {
      detached: true,
      stdio: "ignore",
      env: {
        PATH: inject("path"),
        KUBERNETES_SERVICE_HOST: hostname,
        KUBERNETES_SERVICE_PORT: port,
        ...Object.fromEntries(env.map(({ name: key, value }: any) => [key, outside(value)])),
      },
    });
    processes.set(name, child);
    const [code] = await once(child, "exit");

    await setStatus(Pod, name, { phase: code === 0 ? "Succeeded" : "Failed" });
    const conditions = (code === 0 ? ["SuccessCriteriaMet", "Complete"] : ["FailureTarget", "Failed"]).map((type) => ({
      type,
      status: "True",
      reason: code === 0 ? "CompletionsReached" : "BackoffLimitExceeded",
    }));
    await setStatus(Job, name, {
      startTime,
      conditions,
      ...(code === 0 && { completionTime: new Date().toISOString() }),
    });
  }

  const killAll = () => {
    for (const child of processes.values()) {
      if (child?.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
    }
  };
  let over = false;
  const unlessOver = (error: unknown) => (over ? undefined : Promise.reject(error));
  void (async () => {
    for (; !over; await delay(100)) {
      for (const job of (await world.admin.list({ kind: Job, namespace })) as any[]) {
        const { name } = job.metadata;
        if (job.spec.activeDeadlineSeconds === 1 && !processes.get(name)?.killed) processes.get(name)?.kill("SIGTERM");
        if (processes.has(name)) continue;
        processes.set(name, undefined);
        jobs.push(job);
        void run(job).catch(unlessOver);
      }
    }
  })().catch(unlessOver);
  onTestFinished(() => {
    over = true;
    killAll();
  });
  return { jobs, killAll };
}
