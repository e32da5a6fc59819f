import { isDeepStrictEqual } from "node:util";
import { type Connection, type Dependents, externalResource, type KubeObject, Node, type Resource } from "kubactor";
import { type ClusterAddresses, type ClusterRanges, indexCluster } from "./policy.ts";

// The addresses that belong to the cluster's own Pods and Services, as the API server reports them.

export type ServiceCIDR = KubeObject & { spec?: { cidrs?: string[] } };

/** Where a cluster tells its Service ranges: in objects of a kind, or on older servers only once, at the start. */
export interface ServiceRangeSource {
  kind?: Resource<ServiceCIDR>;
  fixed?: string[];
}

const GROUP = "networking.k8s.io";
/** Addresses that are reserved for documentation, and so are in no cluster's range. Nothing is sent to them. */
const OUTSIDE = { IPv4: "192.0.2.1", IPv6: "2001:db8::1" };

export function serviceCidrKind(version: string = "v1"): Resource<ServiceCIDR> {
  return externalResource<ServiceCIDR>(`${GROUP}/${version}`, "ServiceCIDR", {
    plural: "servicecidrs",
    scope: "Cluster",
  });
}

export function podRangesOf(node: Node | undefined): string[] {
  const { podCIDR, podCIDRs } = node?.spec ?? {};
  return podCIDRs ?? (podCIDR ? [podCIDR] : []);
}

export function serviceRangesOf(object: ServiceCIDR | undefined): string[] {
  return object?.spec?.cidrs ?? [];
}

/** Returns the function that reads the cluster's addresses. It gives the very same result until a range changes. */
export function createClusterReader(source: ServiceRangeSource): (dependents: Dependents) => ClusterAddresses {
  // The runtime makes a new view of the dependents for each step, so what is kept under one is never out of date.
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
    pods: dependents.list(Node).flatMap(podRangesOf),
    services: [...fixed, ...(kind ? dependents.list(kind).flatMap(serviceRangesOf) : [])],
  };
}

/** Asks the server how it tells its Service ranges. The result is empty if it will not tell. */
export async function discoverServiceRanges(connection: Connection): Promise<ServiceRangeSource> {
  for (const version of ["v1", "v1beta1"]) {
    const path = `/apis/${GROUP}/${version}`;
    const { status, text } = await ask(connection, "GET", path);
    if (status !== 200 && status !== 404) {
      throw new Error(
        `The API server answered ${status} to ${path}, so the cluster's Service ranges are not known. Start again once it answers.`,
      );
    }
    if (status === 200 && text.includes('"servicecidrs"')) return { kind: serviceCidrKind(version) };
  }
  // A server without ServiceCIDRs names its range only when it refuses a cluster IP outside it, here in a dry run.
  const fixed: string[] = [];
  for (const [family, clusterIP] of Object.entries(OUTSIDE)) {
    const spec = { clusterIP, ipFamilies: [family], ports: [{ port: 80 }] };
    const body = JSON.stringify({ apiVersion: "v1", kind: "Service", metadata: { generateName: "range-" }, spec });
    const { text } = await ask(
      connection,
      "POST",
      `/api/v1/namespaces/${connection.namespace}/services?dryRun=All`,
      body,
    );
    fixed.push(...(/range of valid IPs is ([\da-f.:]+\/\d+)/.exec(text)?.slice(1) ?? []));
  }
  return { fixed };
}

async function ask(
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
