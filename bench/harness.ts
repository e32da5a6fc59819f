import { type ChildProcess, execFile, fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { distinct, lastValueFrom, mergeMap, take } from "rxjs";
import { readManifests } from "../src/cli/install.ts";
import { statusOf } from "../src/core/observe.ts";
import { installCrd } from "../src/kube/install.ts";
import { Client, type Query } from "../src/kube/client.ts";
import { connect } from "../src/kube/connect.ts";
import type { Connection } from "../src/kube/connection.ts";
import { realEnvironment } from "../src/kube/time.ts";
import { sourceOf, watch } from "../src/kube/watch.ts";
import { CRD, type Crd } from "../src/resource/crd.ts";
import type { Kind, KubeObject } from "../src/resource/object.ts";
import { type ControlPlane, startControlPlane } from "../src/testing/control-plane.ts";

/** One run's figures, each keyed by its name and unit. */
export type Figures = Record<string, number>;

export interface Benchmark {
  name: string;
  /** Each run gets a cluster of its own. */
  run(cluster: Cluster, size: number): Promise<Figures>;
}

export interface Usage {
  cpuSeconds: number;
  peakMegabytes: number;
  heapMegabytes: number;
}

export interface Running {
  /** Resolves when a controller has synced. */
  watching: Promise<void>;
  firstOutput: Promise<string>;
  hasSynced(this: void): boolean;
  /** Resolves to its exit code or signal. */
  ended: Promise<unknown>;
  /** With `collect`, garbage is collected first. */
  usage(how?: { collect: boolean }): Promise<Usage>;
  /** Re-checks leave no trace on the server, so they count as over when the process has gone idle. */
  idle(): Promise<Usage>;
  /** Kills it. */
  finish(signal?: NodeJS.Signals): Promise<void>;
}

const CLI = fileURLToPath(new URL("../dist/src/cli/main.js", import.meta.url));
// Loaded into the measured process, which knows its own usage on every platform.
const USAGE_PROBE = `data:text/javascript,process.on("message", ({ collect }) => {
  if (collect) gc();
  process.send({ ...process.resourceUsage(), heap: process.memoryUsage().heapUsed });
})`;

export class Cluster {
  readonly client: Client;
  readonly plane: ControlPlane;
  readonly #connection: Connection;
  readonly #children: ChildProcess[] = [];

  private constructor(plane: ControlPlane, connection: Connection) {
    this.plane = plane;
    this.#connection = connection;
    this.client = new Client(connection, realEnvironment());
  }

  static async start(): Promise<Cluster> {
    const plane = await startControlPlane();
    return new Cluster(plane, await connect({ kubeconfig: plane.kubeconfig }));
  }

  /** What a command prints. */
  async output(...args: string[]): Promise<string> {
    return (await promisify(execFile)(process.execPath, [CLI, ...args])).stdout;
  }

  async install(controller: string): Promise<void> {
    for (const crd of readManifests(await this.output("crds", controller), controller)) {
      if (crd.kind === CRD.kind) await installCrd(this.client, crd as unknown as Crd);
    }
  }

  create(kind: Kind, name: string, content: object = {}, namespace: string = "default"): Promise<KubeObject> {
    const body = { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name }, ...content };
    return this.client.request(kind, { name, namespace }, { method: "POST", body });
  }

  /** Watches from now on. `seen` resolves when the status of `count` objects has changed so as to pass `test`. */
  async expect(
    query: Query,
    count: number,
    test: (status: Record<string, unknown>) => boolean,
  ): Promise<{ seen: Promise<unknown> }> {
    const { client } = this;
    const { resourceVersion } = (await client.page({ kind: query.kind, name: "none" })).metadata;
    const passed = watch(sourceOf(client, query), client.api.environment, resourceVersion).pipe(
      mergeMap((event) =>
        event.type === "changed" && test(statusOf(event.object)) ? [event.object.metadata.uid] : [],
      ),
      distinct(),
      take(count),
    );
    return { seen: lastValueFrom(passed) };
  }

  /** Starts the built command line. */
  kubactor(...args: string[]): Running {
    const child = fork(CLI, args, {
      execArgv: ["--expose-gc", "--import", USAGE_PROBE],
      env: { ...process.env, KUBECONFIG: this.plane.kubeconfig },
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    this.#children.push(child);
    const usage = async (how: { collect: boolean } = { collect: false }): Promise<Usage> => {
      child.send(how);
      const [{ userCPUTime, systemCPUTime, maxRSS, heap }] = (await once(child, "message")) as [
        NodeJS.ResourceUsage & { heap: number },
      ];
      return {
        cpuSeconds: (userCPUTime + systemCPUTime) / 1e6,
        peakMegabytes: maxRSS / 1024,
        heapMegabytes: heap / 2 ** 20,
      };
    };
    const ended = once(child, "exit").then(([code, signal]: unknown[]) => code ?? signal);
    let hasSynced = false;
    const watching = new Promise<void>((resolve) =>
      child.stderr?.on("data", (lines: Buffer) => (hasSynced ||= lines.includes("Watching")) && resolve()),
    );
    return {
      watching,
      hasSynced: () => hasSynced,
      ended,
      firstOutput: new Promise((resolve) => child.stdout?.setEncoding("utf8").on("data", resolve)),
      usage,
      async idle(): Promise<Usage> {
        let now = await usage();
        for (let last = -1; now.cpuSeconds - last > 0.01; now = await usage()) {
          last = now.cpuSeconds;
          await delay(500);
        }
        return now;
      },
      async finish(signal = "SIGKILL"): Promise<void> {
        child.kill(signal);
        await ended;
      },
    };
  }

  /** How many writes to these resources the API server has been asked for, by its own count. Dry runs store nothing. */
  writes(...resources: string[]): Promise<number> {
    return this.requests(/dry_run="".*verb="(POST|PUT|PATCH|APPLY|DELETE)"/, ...resources);
  }

  /** The same for the requests whose labels in the server's metrics match. */
  async requests(labels: RegExp, ...resources: string[]): Promise<number> {
    let text = "";
    for await (const chunk of (await this.#connection.send({ method: "GET", path: "/metrics" })).body) text += chunk;
    return text
      .split("\n")
      .filter((line) => line.startsWith("apiserver_request_total{") && labels.test(line))
      .filter((line) => resources.some((resource) => line.includes(`,resource="${resource}"`)))
      .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  async stop(): Promise<void> {
    for (const child of this.#children) child.kill("SIGKILL");
    this.#connection.close();
    await this.plane.stop();
  }
}

/** Calls `action` for each index below `count`, 16 at a time. */
export async function inParallel(count: number, action: (index: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await action(next++);
  };
  await Promise.all(Array.from({ length: 16 }, worker));
}

export async function seconds(action: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await action();
  return (performance.now() - start) / 1000;
}

export function percentile(samples: readonly number[], percent: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil((samples.length * percent) / 100) - 1] as number;
}
