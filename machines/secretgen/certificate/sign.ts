import "reflect-metadata";
import { createHash, createPublicKey, type KeyObject, randomBytes, webcrypto, type X509Certificate } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";
import { detectAlgorithm } from "../generators/keys.ts";
import type { CertificateAndKey } from "./pem.ts";
import type { CertificateRequest } from "./request.ts";

export interface SigningInput {
  request: CertificateRequest;
  key: KeyObject;
  /** The issuer is undefined for a self-signed certificate. */
  issuer: CertificateAndKey | undefined;
  /**
   * The certificate being replaced, if its subject and key identifier must be kept because its leaves refer to them.
   */
  predecessor: X509Certificate | undefined;
  from: number;
}

const USAGES = { client_auth: x509.ExtendedKeyUsage.clientAuth, server_auth: x509.ExtendedKeyUsage.serverAuth };
const HASHES: Record<string, string> = { "P-256": "SHA-256", "P-384": "SHA-384", "P-521": "SHA-512" };

/** Signs a certificate, and returns it as PEM. This module is slow to load, so it is imported when first needed. */
export async function sign({ request, key, issuer, predecessor, from }: SigningInput): Promise<string> {
  const [parent, former] = [issuer?.certificate, predecessor].map(
    (one) => one && new x509.X509Certificate(new Uint8Array(one.raw)),
  );
  const attributes = { O: request.organization, CN: request.commonName };
  const subject =
    former?.subjectName ??
    new x509.Name(
      Object.entries(attributes)
        .filter(([, value]) => value !== "")
        .map(([type, value]) => ({ [type]: [{ utf8String: value }] })),
    );
  const keyId = readKeyId(former) ?? computeKeyId(key);
  const parentId = parent ? readKeyId(parent) : keyId;
  const names = request.alternativeNames.map(
    (value): x509.JsonGeneralName => ({ type: isIP(value) ? "ip" : "dns", value }),
  );
  const { keyCertSign, cRLSign, digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
  const leafUsage = detectAlgorithm(key) === "RSA" ? digitalSignature | keyEncipherment : digitalSignature;

  const signer = issuer?.key ?? key;
  const algorithm = chooseSigningAlgorithm(signer);
  const pkcs8 = signer.export({ type: "pkcs8", format: "der" });
  const certificate = await x509.X509CertificateGenerator.create({
    serialNumber: randomBytes(16).toString("hex"),
    subject,
    issuer: parent?.subjectName ?? subject,
    notBefore: new Date(from),
    notAfter: new Date(from + request.lifetime),
    publicKey: new Uint8Array(createPublicKey(key).export({ type: "spki", format: "der" })),
    signingKey: await webcrypto.subtle.importKey("pkcs8", pkcs8, algorithm, false, ["sign"]),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(request.isCA, undefined, true),
      new x509.KeyUsagesExtension(request.isCA ? keyCertSign | cRLSign : leafUsage, true),
      new x509.SubjectKeyIdentifierExtension(keyId),
      ...(parentId ? [new x509.AuthorityKeyIdentifierExtension(parentId)] : []),
      ...(request.usages.length > 0
        ? [new x509.ExtendedKeyUsageExtension(request.usages.map((usage) => USAGES[usage]))]
        : []),
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
    ],
  });
  return `${certificate.toString("pem").trimEnd()}\n`;
}

function readKeyId(certificate: x509.X509Certificate | undefined): string | undefined {
  return certificate?.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
}

/** Computes a key identifier. For RSA it is the SHA-1 of the modulus, as in secretgen-controller. */
function computeKeyId(key: KeyObject): string {
  const { n, x } = key.export({ format: "jwk" });
  return createHash("sha1")
    .update(Buffer.from(n ?? x ?? "", "base64url"))
    .digest("hex");
}

function chooseSigningAlgorithm(key: KeyObject): { name: string; hash?: string; namedCurve?: string } {
  const algorithm = detectAlgorithm(key);
  if (algorithm === "RSA") return { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
  const { crv = "" } = key.export({ format: "jwk" });
  return algorithm === "ECDSA" ? { name: "ECDSA", namedCurve: crv, hash: HASHES[crv] } : { name: "Ed25519" };
}
