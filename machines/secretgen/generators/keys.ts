import { generateKeyPair, type KeyObject, type KeyPairKeyObjectResult } from "node:crypto";
import { availableParallelism } from "node:os";
import { promisify } from "node:util";
import pLimit from "p-limit";
import { z } from "zod";

export const keyAlgorithm = z
  .enum(["RSA", "ECDSA", "Ed25519"])
  .optional()
  .describe("RSA by default. ECDSA uses the curve P-256.");

export type KeyAlgorithm = NonNullable<z.output<typeof keyAlgorithm>>;
export type KeyMaker = (
  algorithm: KeyAlgorithm | undefined,
  rsaBits: number,
  signal: AbortSignal,
) => Promise<KeyPairKeyObjectResult>;

const generate = promisify(generateKeyPair);

/**
 * Creates the function that generates key pairs. An RSA key can take seconds on Node's thread pool, so their
 * concurrency is limited to leave a core and a thread for other work.
 */
export function createKeyMaker(): KeyMaker {
  const limit = pLimit(Math.min(3, Math.max(1, availableParallelism() - 1)));
  return (algorithm, modulusLength, signal) => {
    if (algorithm === "ECDSA") return generate("ec", { namedCurve: "P-256" });
    if (algorithm === "Ed25519") return generate("ed25519", {});
    return limit(() => {
      signal.throwIfAborted();
      return generate("rsa", { modulusLength });
    });
  };
}

export function detectAlgorithm({ asymmetricKeyType }: KeyObject): KeyAlgorithm | undefined {
  return ({ rsa: "RSA", ec: "ECDSA", ed25519: "Ed25519" } as Record<string, KeyAlgorithm>)[asymmetricKeyType ?? ""];
}

/** Exports a private key as PEM, in the format that is customary for its algorithm. */
export function exportPrivatePem(key: KeyObject): string {
  const type = ({ RSA: "pkcs1", ECDSA: "sec1", Ed25519: "pkcs8" } as const)[detectAlgorithm(key) ?? "Ed25519"];
  return key.export({ type, format: "pem" }) as string;
}
