import type { PortSpec } from "../resource.ts";
import type { ReportFault } from "./check.ts";

export interface ServicePort {
  /** The name may be empty if this is the Service's only port. */
  name: string;
  protocol: string;
  port: number;
  targetPort: number;
}

export const LABEL: RegExp = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const NOT_A_LABEL = "must be at most 63 small letters, digits and hyphens";
const NOT_A_PORT = "must be from 1 to 65535";

/**
 * Validates an entry's port and returns it, or undefined if Kubernetes would refuse it. A valid port is added to
 * `ports`, unless a port of its name is there already.
 */
export function admitPort(ports: ServicePort[], entry: PortSpec, reportFault: ReportFault): ServicePort | undefined {
  const wanted = {
    name: entry.name ?? "",
    protocol: entry.protocol || "TCP",
    port: entry.port,
    targetPort: entry.targetPort,
  };
  const sameName = ports.find(({ name }) => name === wanted.name);
  const faults = [
    ...checkFields(wanted),
    ...(sameName ? checkRepeatedPort(wanted, sameName) : checkNewPort(wanted, ports)),
  ];
  for (const [field, problem] of faults) reportFault(field, problem);
  if (faults.length > 0) return undefined;
  if (!sameName) ports.push(wanted);
  return wanted;
}

type Faults = Generator<[field: string, problem: string]>;

function* checkFields({ name, protocol, targetPort }: ServicePort): Faults {
  if (name && !LABEL.test(name)) yield ["name", NOT_A_LABEL];
  if (!["TCP", "UDP", "SCTP"].includes(protocol)) yield ["protocol", "must be TCP, UDP or SCTP"];
  if (!isPort(targetPort)) yield ["targetPort", NOT_A_PORT];
}

function* checkRepeatedPort({ name, protocol, port }: ServicePort, first: ServicePort): Faults {
  if (protocol !== first.protocol) yield ["protocol", `must be ${first.protocol}, as in the first entry of its name`];
  if (!name && port !== first.port) yield ["name", "is required of every port once there are several"];
}

function* checkNewPort({ name, protocol, port }: ServicePort, ports: readonly ServicePort[]): Faults {
  if (!isPort(port)) yield ["port", NOT_A_PORT];
  if (ports[0] && !(name && ports[0].name)) yield ["name", "is required of every port once there are several"];
  if (ports.some((other) => other.port === port && other.protocol === protocol)) {
    yield ["port", "is taken by an entry of another name"];
  }
}

function isPort(port: number): boolean {
  return port >= 1 && port <= 65_535;
}
