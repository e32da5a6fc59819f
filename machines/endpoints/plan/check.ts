import { validateHeaderName, validateHeaderValue } from "node:http";
import type { Probe } from "../probes/probe.ts";
import type { PortSpec } from "../resource.ts";

/** The probe and thresholds for the hosts of one port. Times are in milliseconds. */
export interface Check {
  /** If there is no probe, every host counts as healthy. */
  probe: Probe | undefined;
  timeout: number;
  successThreshold: number;
  failureThreshold: number;
}

/** Records what is wrong with a field. The text must never quote the value, which may be a credential. */
export type Complain = (field: string, problem: string) => void;

const LONGEST_TIMEOUT = 300;
/** The highest threshold for a resource with no period, whose probes are sent in quick succession. */
const MOST_ATTEMPTS = 100;
const LARGEST_DATAGRAM = 65_507;
const LARGEST_REQUEST = 65_536;
const LONGEST_SERVICE = 1024;

/** Reads the health check of a port entry. Returns undefined if the probe is invalid and so cannot be sent. */
export function checkOf(entry: PortSpec, isPeriodic: boolean, complain: Complain): Check | undefined {
  let isSound = true;
  const probe = probeOf(entry, (field, problem) => {
    isSound = false;
    complain(field, problem);
  });
  const most = isPeriodic ? Infinity : MOST_ATTEMPTS;
  const check = {
    probe,
    timeout: (bounded(entry, "timeoutSeconds", LONGEST_TIMEOUT, complain) || 1) * 1000,
    successThreshold: bounded(entry, "successThreshold", most, complain) || 1,
    failureThreshold: bounded(entry, "failureThreshold", most, complain) || 3,
  };
  return isSound ? check : undefined;
}

/** Returns the field's value. One outside 0 to `most` is reported, and the nearest allowed value is returned. */
export function bounded<K extends string>(
  fields: Partial<Record<K, number>>,
  field: K,
  most: number,
  complain: Complain,
): number {
  const value = fields[field] ?? 0;
  if (value < 0) complain(field, "must not be negative");
  if (value > most) complain(field, `must be at most ${most}`);
  return Math.min(Math.max(value, 0), most);
}

function probeOf({ httpGet, tcpSocket, udpSocket, grpc }: PortSpec, complain: Complain): Probe | undefined {
  if (httpGet) return httpProbe(httpGet, complain);
  if (tcpSocket?.enable) return { kind: "tcp" };
  if (udpSocket?.enable) return { kind: "udp", data: datagramOf(udpSocket.data ?? [], complain) };
  if (!grpc?.enable) return undefined;
  const service = grpc.service ?? "";
  if (service.length > LONGEST_SERVICE) complain("grpc.service", `must have at most ${LONGEST_SERVICE} characters`);
  return { kind: "grpc", service };
}

function httpProbe(given: NonNullable<PortSpec["httpGet"]>, complain: Complain): Probe {
  const { path = "", httpHeaders = [] } = given;
  const scheme = given.scheme?.toLowerCase() || "http";
  if (scheme !== "http" && scheme !== "https") complain("httpGet.scheme", "must be HTTP or HTTPS");
  const isTooLarge = JSON.stringify(given).length > LARGEST_REQUEST;
  if (isTooLarge) complain("httpGet", "must take at most 64 KiB");

  const headers = new Map<string, string[]>();
  for (const [index, { name, value }] of (isTooLarge ? [] : httpHeaders).entries()) {
    const field = `httpGet.httpHeaders[${index}]`;
    if (fails(() => validateHeaderName(name))) complain(`${field}.name`, "is not a header name");
    if (fails(() => validateHeaderValue(name, value))) complain(`${field}.value`, "has a character that no header may");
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

function datagramOf(data: unknown, complain: Complain): Buffer {
  const isByte = (item: unknown): boolean => typeof item === "number" && item === (item & 0xff);
  const isUsable = typeof data === "string" || (Array.isArray(data) && data.every(isByte));
  if (!isUsable) complain("udpSocket.data", "must be text, or a list of numbers from 0 to 255");
  const bytes = Buffer.from(isUsable ? data : []);
  if (bytes.length > LARGEST_DATAGRAM) complain("udpSocket.data", `must take at most ${LARGEST_DATAGRAM} bytes`);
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
