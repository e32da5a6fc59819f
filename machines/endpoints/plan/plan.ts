import { createHash } from "node:crypto";
import type { ClusterEndpoint } from "../resource.ts";
import { canonical, withPort } from "./address.ts";
import { bounded, type Check, type Complain, checkOf } from "./check.ts";
import { type ClusterAddresses, isPublishable, type Policy } from "./policy.ts";
import { admitPort, type ServicePort } from "./ports.ts";

/** One host of one port. */
export interface Target {
  /** It outlasts edits of the probe and of the port's name, and is short so that a thousand fit into the context. */
  id: string;
  host: string;
  port: ServicePort;
  /** With none, its probe is wrong: it keeps the health that it had. */
  check: Check | undefined;
  publishable: boolean;
}

/** The part of a spec that can be served, and what is wrong with the rest. */
export interface Plan {
  ports: ServicePort[];
  /** Sorted, so that the order of a spec's hosts causes no write. */
  targets: Target[];
  /** In milliseconds. With 0, there is one pass. */
  period: number;
  faults: string[];
  /** Changes when the hosts that the policy denies do. It is absent if it denies none. */
  denied: string | undefined;
}

export type Planner = (resource: ClusterEndpoint, cluster?: ClusterAddresses) => Plan;

const LONGEST_PERIOD = 604_800;

/** Guards, tasks and status all ask for the plan, so it is kept for as long as its version of the resource is. */
export function createPlanner(policy: Policy): Planner {
  const plans = new WeakMap<object, { plan: Plan; cluster: ClusterAddresses | undefined }>();
  return ({ metadata, spec }, cluster) => {
    const known = plans.get(metadata);
    if (known && known.cluster === cluster) return known.plan;
    const plan = planOf(spec, (address) => policy(address, cluster));
    plans.set(metadata, { plan, cluster });
    return plan;
  };
}

function planOf(spec: ClusterEndpoint["spec"], allows: Policy): Plan {
  const denied = new Set<string>();
  const policy = (address: string): boolean => {
    const isAllowed = allows(address);
    if (!isAllowed) denied.add(address);
    return isAllowed;
  };
  const faults = new Set<string>();
  const under =
    (path: string): Complain =>
    (field, problem) =>
      faults.add(`${path}.${field}: ${problem}`);
  const period = bounded(spec, "periodSeconds", LONGEST_PERIOD, under("spec")) * 1000;
  const ports: ServicePort[] = [];
  const targets = new Map<string, Target>();
  const uses = new Map<string, number>();

  for (const [index, entry] of (spec.ports ?? []).entries()) {
    const complain = under(`spec.ports[${index}]`);
    const port = admitPort(ports, entry, complain);
    if (!port) continue;
    const check = checkOf(entry, period > 0, complain);
    const hosts = entry.hosts?.length
      ? admitHosts(entry.hosts, policy, complain)
      : admitHosts(spec.hosts ?? [], policy, under("spec"));
    for (const admitted of hosts) {
      const socket = `${withPort(admitted.host, port.targetPort)}/${port.protocol}`;
      const key = `${port.name} ${socket}`;
      if (targets.has(key)) continue;
      // Ports of different names may probe one socket in different ways.
      const use = uses.get(socket) ?? 0;
      uses.set(socket, use + 1);
      targets.set(key, { ...admitted, id: shortHash(`${socket} ${use}`), port, check });
    }
  }
  const sorted = [...targets].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, target]) => target);
  return {
    ports,
    targets: sorted,
    period,
    faults: [...faults],
    denied: denied.size > 0 ? shortHash([...denied].sort().join()) : undefined,
  };
}

function admitHosts(
  given: readonly string[],
  policy: Policy,
  complain: Complain,
): Pick<Target, "host" | "publishable">[] {
  return given.flatMap((text, index) => {
    const field = `hosts[${index}]`;
    const host = canonical(text);
    if (!host || !policy(host)) {
      complain(field, host ? `${host} is denied by the operator's address policy` : "must be a plain IP address");
      return [];
    }
    const publishable = isPublishable(host);
    if (!publishable) complain(field, `${host} is an address that Kubernetes refuses in Endpoints`);
    return { host, publishable };
  });
}

/** Ten hexadecimal digits. */
export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 10);
}
