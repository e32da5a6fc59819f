import { InvalidArgumentError } from "commander";

export const MEBIBYTE: number = 2 ** 20;
export const CPU: RegExp = /^(\d+(\.\d+)?|\.\d+)m?$/;
/** Kubernetes would also take `512m`, as half a byte. */
export const MEMORY: RegExp = /^\d+(\.\d+)?([kMGT]|[KMGT]i)?$/;
export const UNITS: Readonly<Record<string, number>> = {
  m: 1e-3,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: MEBIBYTE,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};

/** Returns the cores or bytes of a quantity such as `100m` or `1.5Gi`. */
export function toAmount(quantity: string): number {
  return Number.parseFloat(quantity) * (UNITS[quantity.replace(/^[\d.]+/, "")] ?? 1);
}

export function parseCpu(text: string): string {
  if (CPU.test(text)) return text;
  throw new InvalidArgumentError("Give an amount of CPU, such as 100m or 2.");
}

export function parseMemory(text: string): string {
  if (MEMORY.test(text)) return text;
  throw new InvalidArgumentError("Give an amount of memory, such as 512Mi or 2Gi.");
}
