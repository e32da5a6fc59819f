import "reflect-metadata";
import { KeyObject, randomUUID, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

// This file is slow to load, so it is imported only when a certificate is to be made.

/** A certificate and its private key, as PEM. */
export interface TlsIdentity {
  cert: string;
  key: string;
}

/** Creates a server's certificate for these names and IP addresses. The times are in milliseconds since the epoch. */
export async function createSelfSigned(
  hosts: readonly string[],
  { notBefore, notAfter }: { notBefore: number; notAfter: number },
): Promise<TlsIdentity> {
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const names = hosts.map((value): x509.JsonGeneralName => ({ type: isIP(value) ? "ip" : "dns", value }));
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    // A client that trusts two of these finds the right one by its name.
    name: `CN=kubactor ${randomUUID()}`,
    notBefore: new Date(notBefore),
    notAfter: new Date(notAfter),
    signingAlgorithm: algorithm,
    keys,
    extensions: [new x509.SubjectAlternativeNameExtension(names)],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }) as string;
  return { cert: `${certificate.toString("pem")}\n`, key };
}

/** Creates a certificate for loopback that lives only in this process's memory, and so need never be renewed. */
export function createLoopbackIdentity(): Promise<TlsIdentity> {
  const day = 86_400_000;
  return createSelfSigned(["localhost", "127.0.0.1"], {
    notBefore: Date.now() - day,
    notAfter: Date.now() + 3650 * day,
  });
}
