import { defineGenerator, EndpointSlice, Endpoints, type GeneratorContext, Service } from "kubactor";
import { z } from "zod";
import { ClusterEndpoint, type PortSpec } from "./resource.ts";

const options = z.object({
  serviceName: z.string().min(1).describe("The Service to describe."),
  periodSeconds: z.int().min(0).default(10).describe("How often the hosts are to be probed."),
  probe: z.boolean().default(false).describe("Give each TCP port a TCP probe."),
});

interface Backends {
  hosts: string[];
  ports: { name?: string; port?: number }[];
}

/** Implements `kubactor generate`: it prints a ClusterEndpoint with the ports and hosts of an existing Service. */
export const fromService = defineGenerator({
  options,
  async generate({ options: { serviceName: name, periodSeconds, probe }, namespace, kube }) {
    const service = await kube.get(Service, name);
    if (!service) throw new Error(`There is no Service ${name} in ${namespace}. Check --service-name and -n.`);
    if (service.spec?.type === "ExternalName") {
      throw new Error(`Service ${name} is an ExternalName, so it has no hosts.`);
    }
    const backends = await readBackends(kube, name);

    const ports = (service.spec?.ports ?? []).flatMap(({ name: portName, protocol = "TCP", port, targetPort }) => {
      const found = hostsByPort(backends, portName);
      if (found.size === 0) found.set(typeof targetPort === "number" ? targetPort : port, []);
      return [...found].map(
        ([backendPort, hosts]): PortSpec => ({
          name: portName,
          protocol,
          port,
          targetPort: backendPort,
          hosts: [...new Set(hosts)].sort(),
          timeoutSeconds: 1,
          successThreshold: 1,
          failureThreshold: 3,
          tcpSocket: { enable: probe && protocol === "TCP" },
        }),
      );
    });
    const { apiVersion, kind } = ClusterEndpoint;
    const spec = { clusterIP: service.spec?.clusterIP, periodSeconds, ports };
    return [{ apiVersion, kind, metadata: { name, namespace }, spec }];
  },
});

/** Reads the ready addresses from the Service's Endpoints, or from its EndpointSlices if it has no Endpoints. */
async function readBackends(kube: GeneratorContext<unknown>["kube"], name: string): Promise<Backends[]> {
  const endpoints = await kube.get(Endpoints, name);
  if (endpoints) {
    return (endpoints.subsets ?? []).map(({ addresses = [], ports = [] }) => ({
      hosts: addresses.map(({ ip }) => ip),
      ports,
    }));
  }
  const slices = await kube.list(EndpointSlice, { selector: { matchLabels: { "kubernetes.io/service-name": name } } });
  return slices.map((slice) => ({
    hosts: (slice.endpoints ?? []).flatMap(({ addresses, conditions }) =>
      conditions?.ready === false ? [] : addresses,
    ),
    ports: slice.ports ?? [],
  }));
}

function hostsByPort(backends: readonly Backends[], portName: string = ""): Map<number, string[]> {
  const found = new Map<number, string[]>();
  for (const { hosts, ports } of backends) {
    const port = ports.find(({ name = "" }) => name === portName)?.port;
    if (port) found.set(port, [...(found.get(port) ?? []), ...hosts]);
  }
  return found;
}
