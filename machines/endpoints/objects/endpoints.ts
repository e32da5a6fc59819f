import { EndpointSlice, Endpoints, type Kube, Service } from "kubactor";
import { canonicalize, familyOf } from "../plan/address.ts";
import { shortHash, type ProbeTarget } from "../plan/plan.ts";
import { LABEL } from "../plan/ports.ts";
import { hasAdoptAnnotation, isForeignService } from "./service.ts";

const SERVICE_NAME = "kubernetes.io/service-name";
const MANAGED_BY = { "endpointslice.kubernetes.io/managed-by": "endpoints.kubactor.dev" };
const SKIP_MIRROR = { "endpointslice.kubernetes.io/skip-mirror": "true" };

/** The hosts that share a port. Each group becomes a subset of the Endpoints, and a slice for each IP family. */
interface HostGroup {
  key: string;
  port: { name: string; protocol: string; port: number };
  hosts: string[];
}

/** Writes the EndpointSlices and the Endpoints of a Service so that they list exactly these targets. */
export async function syncEndpoints(kube: Kube, name: string, targets: readonly ProbeTarget[]): Promise<void> {
  if (!LABEL.test(name)) {
    throw new Error("No host is published, because the resource's name is not valid for a Service.");
  }
  const service = await kube.get(Service, name);
  if (service && (await isForeignService(kube, service))) {
    // Endpoints or slices under this Service's name would send its owner's clients to our hosts.
    await kube.prune(EndpointSlice, { keep: [] });
    await kube.prune(Endpoints, { keep: [] });
    throw new Error("No host is published while the Service is someone else's.");
  }

  // The slices are written first, because Kubernetes removes its mirrored slices as soon as the Endpoints have the
  // skip-mirror label.
  const slices: EndpointSlice[] = [];
  for (const addressType of ["IPv4", "IPv6"]) {
    for (const { key, port, hosts } of groupByPort(targets.filter(({ host }) => familyOf(host) === addressType))) {
      const metadata = {
        name: `${name}-${shortHash(`${name} ${addressType} ${key}`)}`,
        labels: { [SERVICE_NAME]: name, ...MANAGED_BY },
      };
      const endpoints = hosts.map((host) => ({ addresses: [host], conditions: { ready: true } }));
      slices.push(await kube.apply(EndpointSlice, { metadata, addressType, ports: [port], endpoints }));
    }
  }
  await kube.prune(EndpointSlice, { keep: slices });

  const subsets = groupByPort(targets).map(({ port, hosts }) => ({
    addresses: hosts.map((ip) => ({ ip })),
    ports: [{ ...port, name: port.name || undefined }],
  }));
  const stored = await kube.apply(
    Endpoints,
    { metadata: { name, labels: SKIP_MIRROR }, subsets },
    { adopt: service && hasAdoptAnnotation(service) },
  );
  // No field manager owns an empty list, so an apply does not remove subsets that someone else has added.
  if (subsets.length === 0 && stored.subsets?.length) await kube.patch(Endpoints, name, { subsets: null });
}

/** Returns the targets that the Endpoints of this name already list as ready, whoever wrote that object. */
export async function readPublishedTargets(
  kube: Kube,
  name: string,
  targets: readonly ProbeTarget[],
): Promise<ProbeTarget[]> {
  const { subsets = [] } = (await kube.get(Endpoints, name)) ?? {};
  const listed = subsets.map(({ addresses = [], ports = [] }) => ({
    hosts: new Set(addresses.map(({ ip }) => canonicalize(ip))),
    ports: new Set(ports.map(({ port, protocol = "TCP" }) => `${port}/${protocol}`)),
  }));
  return targets.filter(({ host, port }) =>
    listed.some(({ hosts, ports }) => hosts.has(host) && ports.has(`${port.targetPort}/${port.protocol}`)),
  );
}

function groupByPort(targets: readonly ProbeTarget[]): HostGroup[] {
  const groups = new Map<string, HostGroup>();
  for (const {
    host,
    port: { name, protocol, targetPort },
  } of targets) {
    const key = `${name} ${targetPort}/${protocol}`;
    const group = groups.get(key) ?? { key, port: { name, protocol, port: targetPort }, hosts: [] };
    groups.set(key, group);
    group.hosts.push(host);
  }
  return [...groups.values()];
}
