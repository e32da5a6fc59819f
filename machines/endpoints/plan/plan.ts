import { createHash } from "node:crypto";
import type { ClusterEndpoint } from "../resource.ts";
import { canonical, withPort } from "./address.ts";
import { bounded, type Check, type Complain, checkOf } from "./check.ts";
import { type ClusterAddresses, isPublishable, type Policy } from "./policy.ts";
import { admitPort, type ServicePort } from "./ports.ts";

/** One pair of host and port, which is probed and published on its own. */
export interface Target {
  /**
   * The id stays the same when the probe or the port's name is edited. It is short, so that a thousand ids fit into the
   * context.
   */
  id: string;
  host: string;
  port: ServicePort;
  /** Undefined if the probe is invalid. The target then keeps the health that it had. */
  check: Check | undefined;
  publishable: boolean;
}

/** The valid part of a spec, and the faults in the rest. */
export interface Plan {
  ports: ServicePort[];
  /** The targets are sorted, so that reordering the hosts of a spec causes no write. */
  targets: Target[];
  /** The milliseconds between probes. With 0, each target is probed only until its health is known. */
  period: number;
  faults: string[];
  /** A hash of the hosts that the policy denies, or undefined if it denies none. */
  denied: string | undefined;
}

export type Planner = (resource: ClusterEndpoint, cluster?: ClusterAddresses) => Plan;

const LONGEST_PERIOD = 604_800;

/**
 * Creates the function that turns a resource into its plan. Guards, tasks and status all ask for the plan, so it is
 * cached for each version of the resource.
 */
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

/** Returns the first ten hexadecimal digits of the text's SHA-256. */
export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 10);
}
