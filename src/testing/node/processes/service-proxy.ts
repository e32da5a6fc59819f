import { connect, createServer, type Socket } from "node:net";
import type { Pod, Service } from "../../../resource/built-in.ts";
import { keyOf } from "../../../resource/object.ts";
import { matchesSelector } from "../../../resource/selector.ts";
import { isReady } from "../pod-state.ts";
import type { LoopbackRange } from "./loopback-range.ts";
import { findPort } from "./probe.ts";

interface Route {
  service: Service;
  host: string;
  port: number;
  targetPort: number | string;
}

interface Listener {
  route: Route;
  close(): void;
}

type ListRunning = () => readonly { pod: Pod; address: string }[];

/** Does the work of kube-proxy: forwards TCP from each Service's cluster IP to its Pods, in turn. */
export class ServiceProxy {
  readonly #range: LoopbackRange;
  readonly #listRunning: ListRunning;
  readonly #warn: (line: string) => void;
  /** By address and port. */
  readonly #listeners: Map<string, Listener> = new Map();

  constructor(range: LoopbackRange, listRunning: ListRunning, warn: (line: string) => void) {
    this.#range = range;
    this.#listRunning = listRunning;
    this.#warn = warn;
  }

  update(services: readonly Service[]): void {
    const routes = new Map(
      services
        .flatMap(listRoutes)
        .filter(({ host }) => this.#range.includes(host))
        .map((route) => [`${route.host}:${route.port}`, route]),
    );
    for (const [key, listener] of this.#listeners) {
      if (routes.has(key)) continue;
      listener.close();
      this.#listeners.delete(key);
    }
    for (const [key, route] of routes) {
      const listener = this.#listeners.get(key);
      if (listener) listener.route = route;
      else this.#listeners.set(key, this.#listen(route));
    }
  }

  close(): void {
    this.update([]);
  }

  #listen(route: Route): Listener {
    const sockets = new Set<Socket>();
    let turn = 0;
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
      const targets = this.#findTargets(listener.route);
      const target = targets[turn++ % targets.length];
      if (!target) return void client.on("error", () => {}).resetAndDestroy();
      const upstream = connect({ ...target, allowHalfOpen: true, noDelay: true });
      for (const [from, to] of [
        [client, upstream],
        [upstream, client],
      ] as const) {
        sockets.add(from);
        from.on("error", () => to.destroy()).on("close", () => sockets.delete(from));
        from.pipe(to);
      }
    });
    server.on("error", ({ message }) =>
      this.#warn(`The Service ${keyOf(route.service.metadata)} cannot be served: ${message}`),
    );
    server.listen(route.port, route.host);
    const listener: Listener = {
      route,
      close() {
        server.close();
        for (const socket of sockets) socket.destroy();
      },
    };
    return listener;
  }

  #findTargets({ service: { metadata, spec }, targetPort }: Route): { host: string; port: number }[] {
    return this.#listRunning().flatMap(({ pod, address }) => {
      const isSelected =
        pod.metadata.namespace === metadata.namespace &&
        matchesSelector({ matchLabels: spec?.selector }, pod.metadata.labels);
      const port = findPort(pod.spec?.containers ?? [], targetPort);
      return isSelected && port && (spec?.publishNotReadyAddresses || isReady(pod)) ? [{ host: address, port }] : [];
    });
  }
}

function listRoutes(service: Service): Route[] {
  const { clusterIP: host, selector = {}, ports = [] } = service.spec ?? {};
  if (!host || Object.keys(selector).length === 0) return [];
  return ports
    .filter(({ protocol = "TCP" }) => protocol === "TCP")
    .map(({ port, targetPort = port }) => ({ service, host, port, targetPort }));
}
