import { type KeyObject, randomBytes } from "node:crypto";
import { detectAlgorithm, exportPrivatePem } from "./keys.ts";

/** Returns the line for `authorized_keys`, and the private key in a format that OpenSSH reads. */
export function encodeSshKeys(key: KeyObject): { authorizedKey: string; privateKey: string } {
  const jwk = key.export({ format: "jwk" });
  const part = (name: "n" | "e" | "x" | "y" | "d"): Buffer => Buffer.from(jwk[name] ?? "", "base64url");
  const algorithm = detectAlgorithm(key);
  const fields = {
    RSA: (): SshField[] => ["ssh-rsa", toSignedInteger(part("e")), toSignedInteger(part("n"))],
    ECDSA: (): SshField[] => ["ecdsa-sha2-nistp256", "nistp256", Buffer.concat([Buffer.of(4), part("x"), part("y")])],
    Ed25519: (): SshField[] => ["ssh-ed25519", part("x")],
  }[algorithm ?? "RSA"]();
  const blob = packFields(fields);
  return {
    authorizedKey: `${String(fields[0])} ${blob.toString("base64")}\n`,
    privateKey:
      algorithm === "Ed25519" ? encodeOpenSshKey(blob, Buffer.concat([part("d"), part("x")])) : exportPrivatePem(key),
  };
}

type SshField = string | Buffer;

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function packFields(fields: readonly SshField[]): Buffer {
  return Buffer.concat(fields.map((field) => Buffer.from(field)).flatMap((bytes) => [uint32(bytes.length), bytes]));
}

/** SSH's integers are signed, so one whose top bit is set needs a leading zero. */
function toSignedInteger(magnitude: Buffer): Buffer {
  return (magnitude[0] ?? 0) < 0x80 ? magnitude : Buffer.concat([Buffer.of(0), magnitude]);
}

/** Writes an unencrypted key in OpenSSH's own format, the only one in which many versions read an Ed25519 key. */
function encodeOpenSshKey(publicBlob: Buffer, secret: Buffer): string {
  const check = randomBytes(4);
  const body = Buffer.concat([check, check, publicBlob, packFields([secret, ""])]);
  const padding = Buffer.from(Array.from({ length: -body.length & 7 }, (_, index) => index + 1));
  const file = Buffer.concat([
    Buffer.from("openssh-key-v1\0"),
    packFields(["none", "none", ""]),
    uint32(1),
    packFields([publicBlob, Buffer.concat([body, padding])]),
  ]);
  const lines = file.toString("base64").match(/.{1,70}/g) ?? [];
  return ["-----BEGIN OPENSSH PRIVATE KEY-----", ...lines, "-----END OPENSSH PRIVATE KEY-----", ""].join("\n");
}
