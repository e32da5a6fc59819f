import { createPrivateKey, X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import type { Client } from "../../kube/client/client.ts";
import type { TlsIdentity } from "../../kube/transport/self-signed.ts";
import { Secret } from "../../resource/built-in.ts";
import type { KubeObject, ObjectName } from "../../resource/object.ts";

/** A certificate with its key, and what it says. */
export interface ServingCertificate extends TlsIdentity {
  issuedAt: number;
  expiresAt: number;
  hosts: string[];
  isFor(host: string): boolean;
}

/** What the Secret of the webhook server holds. */
export interface StoredCertificates {
  resourceVersion: string;
  /** The newest certificate. It is absent if the Secret is new or damaged. */
  current: ServingCertificate | undefined;
  /** What is served until the API server trusts the newest. */
  previous: ServingCertificate | undefined;
  /** The earlier certificates that a replica may still be serving, as PEM. */
  retiring: string;
}

/** A certificate is valid from this long before it was issued, in case the API server's clock is behind. */
const BACKDATING: number = 3_600_000;
const WRITER = { fieldManager: "kubactor-webhook" };

/** Reads the Secret from the API server, and makes an empty one if there is none. */
export async function readCertificates(
  client: Client,
  name: ObjectName,
  signal: AbortSignal,
): Promise<StoredCertificates> {
  // RBAC can limit the right to create to one name only if the object is created by an apply.
  const body = { apiVersion: "v1", kind: "Secret", metadata: name };
  return parseSecret(
    (await client.get(Secret, name, signal)) ??
      (await client.request(Secret, name, { method: "PATCH", patch: "apply", query: WRITER, body, signal })),
  );
}

/** Stores the certificates. It fails with a conflict if the Secret has changed since it was read. */
export async function writeCertificates(
  client: Client,
  name: ObjectName,
  {
    resourceVersion,
    current,
    previous,
    retiring,
  }: Pick<StoredCertificates, "resourceVersion" | "retiring"> & Record<"current" | "previous", TlsIdentity | undefined>,
  signal: AbortSignal,
): Promise<StoredCertificates> {
  const texts = {
    "tls.crt": current?.cert,
    "tls.key": current?.key,
    "previous.crt": previous?.cert,
    "previous.key": previous?.key,
    "retiring.crt": retiring,
  };
  const data = Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, text ? btoa(text) : null]));
  const body = { metadata: { resourceVersion }, data };
  return parseSecret(
    await client.request(Secret, name, { method: "PATCH", patch: "merge", query: WRITER, body, signal }),
  );
}

export async function issueCertificate(hosts: readonly string[], now: number, lifetime: number): Promise<TlsIdentity> {
  const { createSelfSigned } = await import("../../kube/transport/self-signed.ts");
  return createSelfSigned(hosts, { notBefore: now - BACKDATING, notAfter: now + lifetime });
}

/** Joins the distinct certificates of some PEM texts. The API server would refuse a bundle with anything else in it. */
export function joinCertificates(texts: readonly string[]): string {
  const blocks = texts.flatMap(
    (text) => text.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [],
  );
  return [...new Set(blocks.map((block) => parseCertificate(block)?.toString()))].join("");
}

function parseSecret(secret: KubeObject): StoredCertificates {
  const read = (key: string): string => atob((secret as Secret).data?.[key] ?? "");
  return {
    resourceVersion: secret.metadata.resourceVersion,
    current: parseIdentity(read("tls.crt"), read("tls.key")),
    previous: parseIdentity(read("previous.crt"), read("previous.key")),
    retiring: joinCertificates([read("retiring.crt")]),
  };
}

function parseIdentity(cert: string, key: string): ServingCertificate | undefined {
  const parsed = parseCertificate(cert);
  try {
    if (!parsed?.checkPrivateKey(createPrivateKey(key))) return undefined;
  } catch {
    return undefined;
  }
  return {
    cert: parsed.toString(),
    key,
    issuedAt: Date.parse(parsed.validFrom) + BACKDATING,
    expiresAt: Date.parse(parsed.validTo),
    hosts: parsed.subjectAltName?.match(/(?<=(?:DNS|IP Address):)[\w.:-]+/g) ?? [],
    isFor: (host) => (isIP(host) ? parsed.checkIP(host) : parsed.checkHost(host)) !== undefined,
  };
}

function parseCertificate(pem: string): X509Certificate | undefined {
  try {
    return new X509Certificate(pem);
  } catch {
    return undefined;
  }
}
