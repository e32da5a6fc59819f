import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { filter, firstValueFrom } from "rxjs";
import { statusOf } from "../src/core/step/observe.ts";
import { createListerWatcher, listAndWatch } from "../src/kube/cache/list-watch.ts";
import { Endpoints } from "../src/resource/built-in.ts";
import type { Kind } from "../src/resource/object.ts";
import { type Benchmark, type Cluster, type Figures, inParallel, seconds } from "./harness.ts";

const CLUSTER_ENDPOINT: Kind = { apiVersion: "sealos.io/v1beta1", kind: "ClusterEndpoint" };
const OPERATOR = fileURLToPath(new URL("endpoints-operator.ts", import.meta.url));
const WRITTEN = ["clusterendpoints", "services", "endpoints", "endpointslices", "events"];
const PROBES = { TCP: { tcpSocket: { enable: true } }, HTTP: { httpGet: {} } };
const HOSTS = 10;
/** With one, the kernel would spend its time looking for a free local port, which it does not for separate hosts. */
const BACKENDS = 100;
const WINDOW = 10_000;
const DEATHS = 5;
const namespace = "default";

interface Backend {
  port: number;
  /** While set, it takes connections and says nothing. */
  silent: boolean;
  connections: number;
  /** Resolves just after it has answered a request. */
  answered(): Promise<unknown>;
  close(): void;
}

/** Twice `size` targets, ten to a resource, are probed every second: over TCP, then HTTP. Then one host keeps dying. */
export const endpoints: Benchmark = {
  name: "endpoints",
  async run(cluster, size) {
    const mortal = await startBackend();
    const fleet = await Promise.all(Array.from({ length: BACKENDS }, startBackend));
    const connections = (): number => fleet.reduce((sum, backend) => sum + backend.connections, 0);
    try {
      await cluster.install("endpoints");
      const operator = cluster.kubactor("run", OPERATOR);
      const figures: Figures = {};
      for (const [kind, probe] of Object.entries(PROBES)) {
        await inParallel((2 * size) / HOSTS, (index) =>
          put(cluster, `fleet-${index}`, HOSTS, fleet[index % BACKENDS] as Backend, probe),
        );
        await allHealthy(cluster);
        await delay(WINDOW / 2);
        const writes = await cluster.writes(...WRITTEN);
        const [before, probes] = [operator.usage(), connections()];
        const wall = await seconds(() => delay(WINDOW));
        figures[`${kind}: probes per second`] = (connections() - probes) / wall;
        figures[`${kind}: cores`] = (operator.usage().cpuSeconds - before.cpuSeconds) / wall;
        figures[`${kind}: writes`] = (await cluster.writes(...WRITTEN)) - writes;
      }

      await put(cluster, "mortal", 1, mortal, PROBES.HTTP);
      const times: number[] = [];
      while (times.length < DEATHS) {
        await allHealthy(cluster);
        times.push(await secondsToLeave(cluster, mortal));
        await delay(1000);
      }
      return {
        ...figures,
        "a silent host is out, at worst (s; 4 by its settings)": Math.max(...times),
        "peak memory (MB)": operator.usage().peakMegabytes,
      };
    } finally {
      for (const backend of [mortal, ...fleet]) backend.close();
    }
  },
};

async function put(cluster: Cluster, name: string, count: number, { port }: Backend, probe: object): Promise<void> {
  const hosts = Array.from({ length: count }, (_, index) => `192.0.2.${index + 1}`);
  const spec = { periodSeconds: 1, ports: [{ port: 80, targetPort: port, hosts, ...probe }] };
  const metadata = { name, namespace };
  await cluster.client.request(CLUSTER_ENDPOINT, metadata, {
    method: "PATCH",
    patch: "apply",
    query: { fieldManager: "bench" },
    body: { ...CLUSTER_ENDPOINT, metadata, spec },
  });
}

async function allHealthy({ client }: Cluster): Promise<void> {
  for (let healthy = false; !healthy; await delay(500)) {
    healthy = (await client.list({ kind: CLUSTER_ENDPOINT })).every((object) => {
      const { phase, observedGeneration } = statusOf(object);
      return phase === "Healthy" && observedGeneration === object.metadata.generation;
    });
  }
}

/** The worst case: the host goes silent just after a probe, so the threshold, the period and the timeout make 4 s. */
async function secondsToLeave(cluster: Cluster, backend: Backend): Promise<number> {
  const { client } = cluster;
  const query = { kind: Endpoints, namespace, name: "mortal" };
  const { resourceVersion } = (await client.page(query)).metadata;
  const left = firstValueFrom(
    listAndWatch(createListerWatcher(client, query), client.rest.environment, resourceVersion).pipe(
      filter((event) => event.type === "changed" && !(event.object as Endpoints).subsets?.length),
    ),
  );
  await backend.answered();
  backend.silent = true;
  return seconds(() => left).finally(() => (backend.silent = false));
}

async function startBackend(): Promise<Backend> {
  const server = createServer((socket: Socket) => {
    backend.connections++;
    socket.on("error", () => {});
    socket.once("data", () => {
      if (backend.silent) return;
      socket.end("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok");
      server.emit("answered");
    });
  });
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }), "listening");
  const backend: Backend = {
    port: (server.address() as AddressInfo).port,
    silent: false,
    connections: 0,
    answered: () => once(server, "answered"),
    close: () => void server.close(),
  };
  return backend;
}
