import { createPrivateKey, type KeyObject, X509Certificate } from "node:crypto";
import { messageOf, type Secret } from "kubactor";
import { detectAlgorithm } from "../generators/keys.ts";
import { decodeBase64 } from "../secrets.ts";

export interface CertificateAndKey {
  certificate: X509Certificate;
  key: KeyObject;
}

/**
 * Finds a PEM block in a Secret. The customary keys are searched first, but a template may have put the block under any
 * other key, or inside other text.
 */
function findPemBlock({ data = {} }: Secret, customary: readonly string[], label: string): string | undefined {
  for (const key of new Set([...customary, ...Object.keys(data)])) {
    const text = decodeBase64(data[key]);
    const begin = new RegExp(`-----BEGIN (${label})-----`).exec(text);
    const end = begin ? text.indexOf(`-----END ${begin[1]}-----`, begin.index) : -1;
    if (begin && end > 0) return `${text.slice(begin.index, end)}-----END ${begin[1]}-----\n`;
  }
  return undefined;
}

export function readCertificate(secret: Secret): X509Certificate {
  const pem = findPemBlock(secret, ["crt.pem", "tls.crt"], "CERTIFICATE");
  if (!pem) throw new Error("Certificate did not contain PEM formatted block");
  try {
    return new X509Certificate(pem);
  } catch (error) {
    throw new Error(`Parsing certificate: ${messageOf(error)}`);
  }
}

/** Reads a certificate and its private key from a Secret. The messages are secretgen-controller's, where it has one. */
export function readCertificateAndKey(secret: Secret): CertificateAndKey {
  const certificate = readCertificate(secret);
  const pem = findPemBlock(secret, ["key.pem", "tls.key"], "(?:RSA |EC )?PRIVATE KEY");
  if (!pem) throw new Error("Private key did not contain PEM formatted block");
  let key: KeyObject;
  try {
    key = createPrivateKey(pem);
  } catch (error) {
    throw new Error(`Parsing private key: ${messageOf(error)}`);
  }
  if (!detectAlgorithm(key)) throw new Error("Parsing private key: it is not an RSA, ECDSA or Ed25519 key");
  if (!certificate.checkPrivateKey(key)) throw new Error("The private key is not that of the certificate");
  return { certificate, key };
}

/** Returns the result of `read`, or undefined if it throws. */
export function tryRead<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
