import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";

/** A part of 127.0.0.0/8. Its lower half is for Services, and its upper half for Pods. */
export interface LoopbackRange {
  readonly serviceCidr: string;
  readonly podAddresses: readonly string[];
  includes(address: string): boolean;
  release(): void;
}

/** A range has this many blocks of 256 addresses. */
const BLOCKS = 16;
/** Whoever listens on this port of a range's first address holds the range. It lies below the ephemeral ports. */
const LOCK_PORT = 10_247;
const ATTEMPTS = 20;

/** Picks a range that no other control plane on this machine holds. */
export async function reserveLoopbackRange(): Promise<LoopbackRange> {
  for (let attempt = 1; ; attempt++) {
    const [second, third] = [randomInt(1, 255), BLOCKS * randomInt(256 / BLOCKS)];
    const blocks = Array.from({ length: BLOCKS }, (_, index) => `127.${second}.${third + index}.`);
    const lock = createServer((socket) => socket.destroy()).unref();
    // After any other error, such as on a system that has only 127.0.0.1, Pods that do not listen can still be run.
    const isTaken = await once(lock.listen(LOCK_PORT, `${blocks[0]}1`), "listening").then(
      () => false,
      (error: NodeJS.ErrnoException) => error.code === "EADDRINUSE",
    );
    if (isTaken && attempt < ATTEMPTS) continue;
    return {
      serviceCidr: `${blocks[0]}0/21`,
      podAddresses: blocks.slice(BLOCKS / 2).flatMap((block) => Array.from({ length: 254 }, (_, i) => block + (i + 1))),
      includes: (address) => blocks.some((block) => address.startsWith(block)),
      release: () => void lock.close(),
    };
  }
}
