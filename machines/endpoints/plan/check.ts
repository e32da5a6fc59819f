import { validateHeaderName, validateHeaderValue } from "node:http";
import type { Probe } from "../probes/probe.ts";
import type { PortSpec } from "../resource.ts";

/** The probe and thresholds for the hosts of one port. Times are in milliseconds. */
export interface HealthCheck {
  /** If there is no probe, every host counts as healthy. */
  probe: Probe | undefined;
  timeout: number;
  successThreshold: number;
  failureThreshold: number;
}

/** Records what is wrong with a field. The text must never quote the value, which may be a credential. */
export type ReportFault = (field: string, problem: string) => void;

const LONGEST_TIMEOUT = 300;
/** The highest threshold for a resource with no period, whose probes are sent in quick succession. */
const MOST_ATTEMPTS = 100;
const LARGEST_DATAGRAM = 65_507;
const LARGEST_REQUEST = 65_536;
const LONGEST_SERVICE = 1024;

/** Reads the health check of a port entry. Returns undefined if the probe is invalid and so cannot be sent. */
export function parseHealthCheck(
  entry: PortSpec,
  isPeriodic: boolean,
  reportFault: ReportFault,
): HealthCheck | undefined {
  let isValid = true;
  const probe = parseProbe(entry, (field, problem) => {
    isValid = false;
    reportFault(field, problem);
  });
  const most = isPeriodic ? Infinity : MOST_ATTEMPTS;
  const check = {
    probe,
    timeout: (readBounded(entry, "timeoutSeconds", LONGEST_TIMEOUT, reportFault) || 1) * 1000,
    successThreshold: readBounded(entry, "successThreshold", most, reportFault) || 1,
    failureThreshold: readBounded(entry, "failureThreshold", most, reportFault) || 3,
  };
  return isValid ? check : undefined;
}

/** Returns the field's value. One outside 0 to `most` is reported, and the nearest allowed value is returned. */
export function readBounded<K extends string>(
  fields: Partial<Record<K, number>>,
  field: K,
  most: number,
  reportFault: ReportFault,
): number {
  const value = fields[field] ?? 0;
  if (value < 0) reportFault(field, "must not be negative");
  if (value > most) reportFault(field, `must be at most ${most}`);
  return Math.min(Math.max(value, 0), most);
}

function parseProbe({ httpGet, tcpSocket, udpSocket, grpc }: PortSpec, reportFault: ReportFault): Probe | undefined {
  if (httpGet) return parseHttpProbe(httpGet, reportFault);
  if (tcpSocket?.enable) return { kind: "tcp" };
  if (udpSocket?.enable) return { kind: "udp", data: parseDatagram(udpSocket.data ?? [], reportFault) };
  if (!grpc?.enable) return undefined;
  const service = grpc.service ?? "";
  if (service.length > LONGEST_SERVICE) reportFault("grpc.service", `must have at most ${LONGEST_SERVICE} characters`);
  return { kind: "grpc", service };
}

function parseHttpProbe(given: NonNullable<PortSpec["httpGet"]>, reportFault: ReportFault): Probe {
  const { path = "", httpHeaders = [] } = given;
  const scheme = given.scheme?.toLowerCase() || "http";
  if (scheme !== "http" && scheme !== "https") reportFault("httpGet.scheme", "must be HTTP or HTTPS");
  const isTooLarge = JSON.stringify(given).length > LARGEST_REQUEST;
  if (isTooLarge) reportFault("httpGet", "must take at most 64 KiB");

  const headers = new Map<string, string[]>();
  for (const [index, { name, value }] of (isTooLarge ? [] : httpHeaders).entries()) {
    const field = `httpGet.httpHeaders[${index}]`;
    if (fails(() => validateHeaderName(name))) reportFault(`${field}.name`, "is not a header name");
    if (fails(() => validateHeaderValue(name, value))) {
      reportFault(`${field}.value`, "has a character that no header may");
    }
    const values = headers.get(name.toLowerCase()) ?? [];
    headers.set(name.toLowerCase(), values);
    values.push(value);
  }
  return {
    kind: "http",
    scheme,
    path: path.startsWith("/") ? path : `/${path}`,
    headers: Object.fromEntries(headers),
  };
}

function parseDatagram(data: unknown, reportFault: ReportFault): Buffer {
  const isByte = (item: unknown): boolean => typeof item === "number" && item === (item & 0xff);
  const isUsable = typeof data === "string" || (Array.isArray(data) && data.every(isByte));
  if (!isUsable) reportFault("udpSocket.data", "must be text, or a list of numbers from 0 to 255");
  const bytes = Buffer.from(isUsable ? data : []);
  if (bytes.length > LARGEST_DATAGRAM) reportFault("udpSocket.data", `must take at most ${LARGEST_DATAGRAM} bytes`);
  return bytes;
}

function fails(validate: () => void): boolean {
  try {
    validate();
    return false;
  } catch {
    return true;
  }
}
