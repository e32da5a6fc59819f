import { type KeyObject, randomBytes } from "node:crypto";
import { algorithmOf, privatePem } from "./keys.ts";

/** Returns the line for `authorized_keys`, and the private key in a format that OpenSSH reads. */
export function sshKeysOf(key: KeyObject): { authorizedKey: string; privateKey: string } {
  const jwk = key.export({ format: "jwk" });
  const part = (name: "n" | "e" | "x" | "y" | "d"): Buffer => Buffer.from(jwk[name] ?? "", "base64url");
  const algorithm = algorithmOf(key);
  const fields = {
    RSA: (): Field[] => ["ssh-rsa", positive(part("e")), positive(part("n"))],
    ECDSA: (): Field[] => ["ecdsa-sha2-nistp256", "nistp256", Buffer.concat([Buffer.of(4), part("x"), part("y")])],
    Ed25519: (): Field[] => ["ssh-ed25519", part("x")],
  }[algorithm ?? "RSA"]();
  const blob = packed(fields);
  return {
    authorizedKey: `${String(fields[0])} ${blob.toString("base64")}\n`,
    privateKey: algorithm === "Ed25519" ? openSshFile(blob, Buffer.concat([part("d"), part("x")])) : privatePem(key),
  };
}

type Field = string | Buffer;

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function packed(fields: readonly Field[]): Buffer {
  return Buffer.concat(fields.map((field) => Buffer.from(field)).flatMap((bytes) => [uint32(bytes.length), bytes]));
}

/** SSH's integers are signed, so one whose top bit is set needs a leading zero. */
function positive(magnitude: Buffer): Buffer {
  return (magnitude[0] ?? 0) < 0x80 ? magnitude : Buffer.concat([Buffer.of(0), magnitude]);
}

/** Writes an unencrypted key in OpenSSH's own format, the only one in which many versions read an Ed25519 key. */
function openSshFile(publicBlob: Buffer, secret: Buffer): string {
  const check = randomBytes(4);
  const body = Buffer.concat([check, check, publicBlob, packed([secret, ""])]);
  const padding = Buffer.from(Array.from({ length: -body.length & 7 }, (_, index) => index + 1));
  const file = Buffer.concat([
    Buffer.from("openssh-key-v1\0"),
    packed(["none", "none", ""]),
    uint32(1),
    packed([publicBlob, Buffer.concat([body, padding])]),
  ]);
  const lines = file.toString("base64").match(/.{1,70}/g) ?? [];
  return ["-----BEGIN OPENSSH PRIVATE KEY-----", ...lines, "-----END OPENSSH PRIVATE KEY-----", ""].join("\n");
}
