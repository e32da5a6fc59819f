import { isDeepStrictEqual } from "node:util";
import { type Connection, type Dependents, externalResource, type KubeObject, Node, type Resource } from "kubactor";
import { type ClusterAddresses, type ClusterRanges, indexCluster } from "./policy.ts";

// This module finds the address ranges of the cluster's own Pods and Services, as the API server reports them.

export type ServiceCIDR = KubeObject & { spec?: { cidrs?: string[] } };

/**
 * Where the cluster's Service ranges come from: ServiceCIDR objects of `kind`, or on an older server a `fixed` list
 * that is read once at start-up.
 */
export interface ServiceRangeSource {
  kind?: Resource<ServiceCIDR>;
  fixed?: string[];
}

const GROUP = "networking.k8s.io";
/** These addresses are reserved for documentation, so no cluster's range has them. Nothing is sent to them. */
const OUTSIDE = { IPv4: "192.0.2.1", IPv6: "2001:db8::1" };

export function serviceCidrKind(version: string = "v1"): Resource<ServiceCIDR> {
  return externalResource<ServiceCIDR>(`${GROUP}/${version}`, "ServiceCIDR", {
    plural: "servicecidrs",
    scope: "Cluster",
  });
}

export function readPodRanges(node: Node | undefined): string[] {
  const { podCIDR, podCIDRs } = node?.spec ?? {};
  return podCIDRs ?? (podCIDR ? [podCIDR] : []);
}

export function readServiceRanges(object: ServiceCIDR | undefined): string[] {
  return object?.spec?.cidrs ?? [];
}

/** Creates a function that reads the cluster's addresses. Its result keeps its identity until a range changes. */
export function createClusterReader(source: ServiceRangeSource): (dependents: Dependents) => ClusterAddresses {
  // The runtime creates a new `Dependents` for each step, so a result that is cached under one is never stale.
  const byStep = new WeakMap<Dependents, ClusterAddresses>();
  let last: { ranges: ClusterRanges; addresses: ClusterAddresses } | undefined;
  return (dependents) => {
    const known = byStep.get(dependents);
    if (known) return known;
    const ranges = readRanges(dependents, source);
    if (!last || !isDeepStrictEqual(last.ranges, ranges)) last = { ranges, addresses: indexCluster(ranges) };
    byStep.set(dependents, last.addresses);
    return last.addresses;
  };
}

function readRanges(dependents: Dependents, { kind, fixed = [] }: ServiceRangeSource): ClusterRanges {
  return {
    pods: dependents.list(Node).flatMap(readPodRanges),
    services: [...fixed, ...(kind ? dependents.list(kind).flatMap(readServiceRanges) : [])],
  };
}

/** Asks the API server where its Service ranges can be read. `fixed` is empty if the server does not reveal them. */
export async function discoverServiceRanges(connection: Connection): Promise<ServiceRangeSource> {
  for (const version of ["v1", "v1beta1"]) {
    const path = `/apis/${GROUP}/${version}`;
    const { status, text } = await sendRequest(connection, "GET", path);
    if (status !== 200 && status !== 404) {
      throw new Error(
        `The API server answered ${status} to ${path}, so the cluster's Service ranges are not known. Start again once it answers.`,
      );
    }
    if (status === 200 && text.includes('"servicecidrs"')) return { kind: serviceCidrKind(version) };
  }
  // A server without ServiceCIDRs names its range only when it refuses a cluster IP outside that range, so a dry run
  // provokes that error.
  const fixed: string[] = [];
  for (const [family, clusterIP] of Object.entries(OUTSIDE)) {
    const spec = { clusterIP, ipFamilies: [family], ports: [{ port: 80 }] };
    const body = JSON.stringify({ apiVersion: "v1", kind: "Service", metadata: { generateName: "range-" }, spec });
    const { text } = await sendRequest(
      connection,
      "POST",
      `/api/v1/namespaces/${connection.namespace}/services?dryRun=All`,
      body,
    );
    fixed.push(...(/range of valid IPs is ([\da-f.:]+\/\d+)/.exec(text)?.slice(1) ?? []));
  }
  return { fixed };
}

async function sendRequest(
  connection: Connection,
  method: string,
  path: string,
  body?: string,
): Promise<{ status: number; text: string }> {
  const headers = { accept: "application/json", "content-type": "application/json" };
  const answer = await connection.send({ method, path, headers, body, signal: AbortSignal.timeout(30_000) });
  let text = "";
  for await (const chunk of answer.body) text += chunk;
  return { status: answer.status, text };
}
