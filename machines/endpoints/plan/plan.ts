import { createHash } from "node:crypto";
import type { ClusterEndpoint } from "../resource.ts";
import { canonicalize, withPort } from "./address.ts";
import { readBounded, type HealthCheck, type ReportFault, parseHealthCheck } from "./check.ts";
import { type ClusterAddresses, isPublishable, type AddressPolicy } from "./policy.ts";
import { admitPort, type ServicePort } from "./ports.ts";

/** One pair of host and port, which is probed and published on its own. */
export interface ProbeTarget {
  /**
   * The id stays the same when the probe or the port's name is edited. It is short, so that a thousand ids fit into the
   * context.
   */
  id: string;
  host: string;
  port: ServicePort;
  /** Undefined if the probe is invalid. The target then keeps the health that it had. */
  check: HealthCheck | undefined;
  publishable: boolean;
}

/** The valid part of a spec, and the faults in the rest. */
export interface EndpointsPlan {
  ports: ServicePort[];
  /** The targets are sorted, so that reordering the hosts of a spec causes no write. */
  targets: ProbeTarget[];
  /** The milliseconds between probes. With 0, each target is probed only until its health is known. */
  period: number;
  faults: string[];
  /** A hash of the hosts that the policy denies, or undefined if it denies none. */
  denied: string | undefined;
}

export type Planner = (resource: ClusterEndpoint, cluster?: ClusterAddresses) => EndpointsPlan;

const LONGEST_PERIOD = 604_800;

/**
 * Creates the function that turns a resource into its plan. Guards, tasks and status all ask for the plan, so it is
 * cached for each version of the resource.
 */
export function createPlanner(policy: AddressPolicy): Planner {
  const plans = new WeakMap<object, { plan: EndpointsPlan; cluster: ClusterAddresses | undefined }>();
  return ({ metadata, spec }, cluster) => {
    const known = plans.get(metadata);
    if (known && known.cluster === cluster) return known.plan;
    const plan = buildPlan(spec, (address) => policy(address, cluster));
    plans.set(metadata, { plan, cluster });
    return plan;
  };
}

function buildPlan(spec: ClusterEndpoint["spec"], allows: AddressPolicy): EndpointsPlan {
  const denied = new Set<string>();
  const policy = (address: string): boolean => {
    const isAllowed = allows(address);
    if (!isAllowed) denied.add(address);
    return isAllowed;
  };
  const faults = new Set<string>();
  const reportUnder =
    (path: string): ReportFault =>
    (field, problem) =>
      faults.add(`${path}.${field}: ${problem}`);
  const period = readBounded(spec, "periodSeconds", LONGEST_PERIOD, reportUnder("spec")) * 1000;
  const ports: ServicePort[] = [];
  const targets = new Map<string, ProbeTarget>();
  const uses = new Map<string, number>();

  for (const [index, entry] of (spec.ports ?? []).entries()) {
    const reportFault = reportUnder(`spec.ports[${index}]`);
    const port = admitPort(ports, entry, reportFault);
    if (!port) continue;
    const check = parseHealthCheck(entry, period > 0, reportFault);
    const hosts = entry.hosts?.length
      ? admitHosts(entry.hosts, policy, reportFault)
      : admitHosts(spec.hosts ?? [], policy, reportUnder("spec"));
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
  policy: AddressPolicy,
  reportFault: ReportFault,
): Pick<ProbeTarget, "host" | "publishable">[] {
  return given.flatMap((text, index) => {
    const field = `hosts[${index}]`;
    const host = canonicalize(text);
    if (!host || !policy(host)) {
      reportFault(field, host ? `${host} is denied by the operator's address policy` : "must be a plain IP address");
      return [];
    }
    const publishable = isPublishable(host);
    if (!publishable) reportFault(field, `${host} is an address that Kubernetes refuses in Endpoints`);
    return { host, publishable };
  });
}

/** Returns the first ten hexadecimal digits of the text's SHA-256. */
export function shortHash(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 10);
}
