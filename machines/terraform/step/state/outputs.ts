import { type EncodedSecretData, type StepRequest, PART_SIZE, secretNames } from "../protocol.ts";
import { HIDDEN, Redaction, SHORTEST_PART } from "../redaction.ts";
import type { SecretClient } from "../secret-client.ts";
import type { TerraformState } from "./state.ts";

/** The most bytes of all outputs in status. They are stored there twice, since the checkpoint holds them too. */
const STATUS_LIMIT = 32 * 1024;
const MOST_OUTPUTS = 500;
const DEEPEST = 32;

/** Returns the outputs that status may show: those not marked sensitive. One that holds a secret value is redacted. */
export function selectPublicOutputs(
  state: TerraformState | undefined,
  secretValues: readonly string[],
): Record<string, unknown> {
  const redaction = new Redaction();
  // A shorter secret value turns up in other values by chance, so only an output that equals it is hidden.
  redaction.add(secretValues.filter((value) => value.trim().length >= SHORTEST_PART));
  const leaks = (value: unknown): boolean => {
    if (typeof value === "object" && value !== null) return Object.entries(value).flat().some(leaks);
    const text = typeof value === "string" || typeof value === "number" ? String(value) : "";
    return text !== "" && (secretValues.some((one) => one.trim() === text.trim()) || redaction.redact(text) !== text);
  };
  let room = STATUS_LIMIT;
  // The smallest go first, so that one large value cannot push out the others.
  const entries = Object.entries(state?.outputs ?? {})
    .filter(([, { sensitive }]) => !sensitive)
    .map(([name, { value }]) => ({ name, value, size: Buffer.byteLength(JSON.stringify([name, value])) }))
    .sort((a, b) => a.size - b.size);
  const shown = entries.slice(0, MOST_OUTPUTS).map(({ name, value, size }): [string, unknown] => {
    const note = `[… ${size} bytes are left out. See spec.outputsSecret …]`;
    if (leaks(value)) return [name, HIDDEN];
    if (size > room || measureDepth(value) > DEEPEST) return [name, note];
    room -= size;
    return [name, value];
  });
  const more = entries.length - shown.length;
  if (more > 0) shown.push(["…", `[… ${more} more outputs are left out. See spec.outputsSecret …]`]);
  return Object.fromEntries(shown);
}

/** Stores all outputs for the operator to copy, if the claim asks for them. A value that is no string becomes JSON. */
export async function storeOutputs(
  state: TerraformState | undefined,
  { inputs, key }: StepRequest,
  secrets: SecretClient,
): Promise<void> {
  const name = secretNames(key).outputs;
  const texts = Object.entries(state?.outputs ?? {}).map(([output, { value }]): [string, Buffer] => [
    output,
    Buffer.from(typeof value === "string" ? value : JSON.stringify(value)),
  ]);
  const fits = texts.reduce((sum, [, text]) => sum + text.length, 0) <= PART_SIZE;
  const isNamable = texts.every(([output]) => /^[-\w]{1,253}$/.test(output));
  // The apply itself has succeeded, so this is no failure of the step. The operator reports the missing Secret.
  if (!inputs.outputsSecretName || !fits || !isNamable) return secrets.delete(name);
  const data: EncodedSecretData = Object.fromEntries(texts.map(([output, text]) => [output, text.toString("base64")]));
  return secrets.put(name, data);
}

function measureDepth(value: unknown): number {
  if (typeof value !== "object" || value === null) return 0;
  return 1 + Object.values(value).reduce((deepest: number, member) => Math.max(deepest, measureDepth(member)), 0);
}
