import { execFile, spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { distinct, filter, lastValueFrom, mergeMap, type Observable, Subscription, take } from "rxjs";
import { parseManifests } from "../src/operands/manifests/documents.ts";
import { statusOf } from "../src/core/step/observe.ts";
import { installCrd } from "../src/kube/client/install.ts";
import { Client, type Query } from "../src/kube/client/client.ts";
import { connect } from "../src/kube/transport/connect.ts";
import type { Connection } from "../src/kube/transport/connection.ts";
import { realEnvironment } from "../src/kube/time.ts";
import { createListerWatcher, listAndWatch } from "../src/kube/cache/list-watch.ts";
import { CRD, type Crd } from "../src/resource/crd/crd.ts";
import type { Kind, KubeObject } from "../src/resource/object.ts";
import { type LocalControlPlane, startControlPlane } from "../src/testing/control-plane/control-plane.ts";
import { CLOCK_STEP, HEAP_PROBE, Running } from "./process.ts";

/** One run's figures, each keyed by its name and unit. */
export type Figures = Record<string, number>;

export interface Benchmark {
  name: string;
  /** Each run gets a cluster of its own. */
  run(cluster: Cluster, size: number): Promise<Figures>;
}

/** Benchmarks that do the same work. */
export interface Race {
  name: string;
  entrants: Benchmark[];
  /** The figures that are also given as a ratio, each with the figure of the first entrant that it is divided by. */
  relative: Record<string, string>;
}

const CLI = fileURLToPath(new URL("../dist/src/cli/main.js", import.meta.url));

export class Cluster {
  readonly client: Client;
  readonly plane: LocalControlPlane;
  readonly onStop: Subscription = new Subscription();
  /** For the plot: the seconds at which one object after another was done. */
  curve: number[] | undefined;
  readonly #connection: Connection;

  private constructor(plane: LocalControlPlane, connection: Connection) {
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
    for (const { object: crd } of parseManifests(Buffer.from(await this.output("crds", controller)), controller)) {
      if (crd.kind === CRD.kind) await installCrd(this.client, crd as unknown as Crd);
    }
  }

  create(kind: Kind, name: string, content: object = {}, namespace: string = "default"): Promise<KubeObject> {
    const body = { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { name }, ...content };
    return this.client.request(kind, { name, namespace }, { method: "POST", body });
  }

  /** Each object, the first time from now on that it changes so as to pass `test`. */
  async passing(query: Query, test: (object: KubeObject) => boolean): Promise<Observable<KubeObject>> {
    const { client } = this;
    const { resourceVersion } = (await client.page({ kind: query.kind, name: "none" })).metadata;
    return listAndWatch(createListerWatcher(client, query), client.rest.environment, resourceVersion).pipe(
      mergeMap((event) => (event.type === "changed" ? [event.object] : event.type === "listed" ? event.objects : [])),
      filter(test),
      distinct(({ metadata }) => metadata.uid),
    );
  }

  /** `seen` resolves when the status of `count` objects has changed so as to pass `test`. */
  async expect(
    query: Query,
    count: number,
    test: (status: Record<string, unknown>) => boolean,
  ): Promise<{ seen: Promise<unknown> }> {
    const passed = await this.passing(query, (object) => test(statusOf(object)));
    return { seen: lastValueFrom(passed.pipe(take(count))) };
  }

  /** Starts the built command line. */
  kubactor(...args: string[]): Running {
    return this.#start(process.execPath, [...HEAP_PROBE, ...CLOCK_STEP, CLI, ...args], ["ipc"]);
  }

  launch(program: string, ...args: string[]): Running {
    return this.#start(program, args, []);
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
    this.onStop.unsubscribe();
    this.#connection.close();
    await this.plane.stop();
  }

  #start(program: string, args: string[], channels: "ipc"[]): Running {
    const { kubeconfig, server, token, caFile } = this.plane;
    const env = { ...process.env, KUBECONFIG: kubeconfig, SERVER: server, TOKEN: token, CA_FILE: caFile };
    const child = spawn(program, args, { env, stdio: ["pipe", "pipe", "pipe", ...channels] });
    this.onStop.add(() => child.kill("SIGKILL"));
    return new Running(child);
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
