import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";

export interface Usage {
  cpuSeconds: number;
  peakMegabytes: number;
}

/** The flags with which a Node.js process answers `heapMegabytes`. */
export const HEAP_PROBE: string[] = [
  "--expose-gc",
  "--import",
  `data:text/javascript,process.on("message", () => { gc(); process.send(process.memoryUsage().heapUsed); })`,
];
/** The flags with which SIGUSR2 sets the wall clock of a Node.js process back 40 s. The machine's own clock stays as it is. */
export const CLOCK_STEP: string[] = [
  "--import",
  `data:text/javascript,process.on("SIGUSR2", () => { const { now } = Date; Date.now = () => now() - 40000; })`,
];
const TICKS_PER_SECOND = 100;

/** A process that is measured from outside, by Linux's own count, so that it may be in any language. */
export class Running {
  /** Resolves to its exit code or signal. */
  readonly ended: Promise<unknown>;
  readonly firstOutput: Promise<string>;
  /** Resolves when one of kubactor's controllers has synced. */
  readonly watching: Promise<void>;
  hasSynced: boolean = false;
  readonly #child: ChildProcess;

  constructor(child: ChildProcess) {
    this.#child = child;
    this.ended = once(child, "exit").then(([code, signal]: unknown[]) => code ?? signal);
    this.firstOutput = new Promise((resolve) => child.stdout?.setEncoding("utf8").on("data", resolve));
    this.watching = this.says("Watching").then(() => void (this.hasSynced = true));
  }

  /** Resolves when it next logs this text. */
  says(text: string): Promise<void> {
    return new Promise((resolve) => {
      const look = (lines: Buffer): void => {
        if (!lines.includes(text)) return;
        this.#child.stderr?.off("data", look).resume();
        resolve();
      };
      this.#child.stderr?.on("data", look);
    });
  }

  usage(): Usage {
    const read = (file: string): string => readFileSync(`/proc/${this.#child.pid}/${file}`, "utf8");
    const [user, system] = read("stat")
      .replace(/^.*\) /, "")
      .split(" ")
      .slice(11, 13);
    return {
      cpuSeconds: (Number(user) + Number(system)) / TICKS_PER_SECOND,
      peakMegabytes: Number(/VmHWM:\s*(\d+)/.exec(read("status"))?.[1]) / 1024,
    };
  }

  /** After garbage has been collected. */
  async heapMegabytes(): Promise<number> {
    this.#child.send("heap");
    const [bytes] = (await once(this.#child, "message")) as [number];
    return bytes / 2 ** 20;
  }

  /** Re-checks leave no trace on the server, so they count as over when the process has gone idle. */
  async idle(): Promise<Usage> {
    for (let last = -1; this.usage().cpuSeconds - last > 0.015; await delay(500)) last = this.usage().cpuSeconds;
    return this.usage();
  }

  tell(line: string): void {
    this.#child.stdin?.write(`${line}\n`);
  }

  signal(signal: NodeJS.Signals): void {
    this.#child.kill(signal);
  }

  async finish(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    this.signal(signal);
    await this.ended;
  }
}
