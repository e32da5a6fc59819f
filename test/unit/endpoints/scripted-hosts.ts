import { Endpoints } from "kubactor";
import { type Cluster, simulate } from "kubactor/testing";
import type { SchedulerLike } from "rxjs";
import { onTestFinished } from "vitest";
import { endpointsOperator } from "../../../machines/endpoints/operator.ts";
import { Unhealthy } from "../../../machines/endpoints/probes/probe.ts";
import type { Transport } from "../../../machines/endpoints/probes/send.ts";
import { ClusterEndpoint } from "../../../machines/endpoints/resource.ts";

export const [A, B, C] = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];

/** `up`, `silent`, an error to fail with, or the text of a failure. */
type Answer = string | Error;

/** Hosts that answer as told, on a simulation's clock and with no network. They are up unless told otherwise. */
export class ScriptedHosts {
  readonly #answers = new Map<string, Answer[]>();
  readonly #probes: { host: string; at: number }[] = [];
  #open = 0;
  #mostOpen = 0;

  /** Several answers are given in turn, round and round. */
  set(host: string, ...answers: Answer[]) {
    this.#answers.set(host, answers);
  }

  times(host?: string) {
    return this.#probes.filter((probe) => !host || probe.host === host).map(({ at }) => at);
  }

  sockets() {
    return { open: this.#open, most: this.#mostOpen };
  }

  transport(clock: SchedulerLike): Transport {
    return ({ host }) =>
      (end) => {
        const answers = this.#answers.get(host) ?? ["up"];
        const answer = answers.shift()!;
        answers.push(answer);
        this.#probes.push({ host, at: clock.now() });
        this.#mostOpen = Math.max(this.#mostOpen, ++this.#open);
        const reply = () => (answer === "up" ? end() : end(answer instanceof Error ? answer : new Unhealthy(answer)));
        const timer = answer === "silent" ? undefined : clock.schedule(reply, 1);
        return () => {
          this.#open--;
          timer?.unsubscribe();
        };
      };
  }
}

export const hostsFrom = (count: number) =>
  Array.from({ length: count }, (_, index) => `2001:db8::${(index + 1).toString(16)}`);

export const portsOf = (hosts: string[], fields: object = {}) => [
  { name: "sql", port: 5432, targetPort: 15_432, hosts, tcpSocket: { enable: true }, ...fields },
];

export const addressesIn = (endpoints: Endpoints | undefined) =>
  endpoints?.subsets?.flatMap(({ addresses = [] }) => addresses.map(({ ip }) => ip)) ?? [];

export const listed = async (cluster: Cluster, name = "db") => addressesIn(await cluster.get(Endpoints, name));

export async function start(options?: Record<string, unknown>, { webhooks = true } = {}) {
  const script = new ScriptedHosts();
  const cluster = await simulate(({ clock }) => endpointsOperator(script.transport(clock), clock), {
    options,
    webhooks,
  });
  onTestFinished(() => cluster.stop());
  const status = async (name = "db") => (await cluster.get(ClusterEndpoint, name))!.status!;
  return {
    cluster,
    script,
    status,
    condition: async (type: string, name = "db") => (await status(name)).conditions?.find((one) => one.type === type),
    create: (hosts: string[], fields?: object, periodSeconds = 1, name = "db") =>
      cluster.create(ClusterEndpoint, { metadata: { name }, spec: { periodSeconds, ports: portsOf(hosts, fields) } }),
    writes: () => cluster.trace().match(/ write /g)?.length ?? 0,
  };
}
