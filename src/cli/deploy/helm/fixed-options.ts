import { isDeepStrictEqual } from "node:util";
import { pino } from "pino";
import { toFlagKey, toFlagName } from "../../flags/operator.ts";
import { buildManifests, type Manifests } from "../build-manifests.ts";
import { type Deployable, readDeployable } from "../deployable.ts";
import { toOperand } from "../expression.ts";
import type { Settings } from "../settings.ts";
import { formatCheck } from "./helpers.ts";
import { type ChartOption, referToOption } from "./options.ts";
import type { JsonSchema } from "./values.ts";

/** An option that decides a part of the chart which Helm cannot work out anew, such as a CRD or a right. */
export interface FixedOption {
  key: string;
  /** The values with which the chart is right. `undefined` stands for leaving the option out. */
  allowed: unknown[];
}

/**
 * Finds the fixed options by making the controllers again with other values, one option at a time, and comparing the
 * manifests. A value that the operator refuses, such as the name of a file that is missing here, tells nothing.
 */
export async function findFixedOptions(
  { flags }: Deployable,
  settings: Settings,
  options: readonly ChartOption[],
): Promise<FixedOption[]> {
  const silent = pino({ enabled: false }, { write: () => {} });
  const fixed: FixedOption[] = [];
  for (const module of new Set(options.map((option) => option.module))) {
    const buildWith = async (changes: object): Promise<Manifests> =>
      buildManifests(await readDeployable([module], { ...flags, ...changes }, silent), settings);
    const expected = await buildWith({});
    for (const { key, schema, value } of options.filter((option) => option.module === module)) {
      const others = new Set([undefined, ...listSamples(schema, value ?? schema.default)]);
      others.delete(value);
      const allowed = [value];
      let isFixed = false;
      for (const other of others) {
        const built = await buildWith({ [toFlagKey(key)]: other }).catch(() => undefined);
        if (isDeepStrictEqual(built, expected)) allowed.push(other);
        else if (built) isFixed = true;
      }
      if (isFixed) fixed.push({ key, allowed });
    }
  }
  return fixed;
}

export function explainFixedOption(key: string): string {
  return `The chart's CRDs or rights depend on it. To change it, write the chart again with ${toFlagName(key)}.`;
}

/** Formats a line of a template that refuses any other value. */
export function formatOptionCheck({ key, allowed }: FixedOption): string {
  // The way through JSON gives a number the same type, whether it comes from a file or from --set.
  const given = `(list ${toOperand(referToOption(key))} | toJson | fromJsonArray)`;
  const all = toOperand(JSON.stringify(allowed.map((value) => [value])));
  return formatCheck(
    `not (has ${given} (fromJsonArray ${all}))`,
    `options.${key} is fixed. ${explainFixedOption(key)}`,
  );
}

function listSamples(schema: JsonSchema, current: unknown): unknown[] {
  if (schema.enum) return schema.enum;
  const byDefault = schema.default === undefined ? [] : [schema.default];
  switch (schema.type) {
    case "boolean":
      return [true, false];
    case "integer":
    case "number": {
      const near = Number(current ?? Math.max(0, schema.minimum ?? 0));
      return [...byDefault, near - 1, near + 1];
    }
    case "array": {
      const items = (current ?? []) as unknown[];
      return [...byDefault, ...listSamples((schema.items ?? {}) as JsonSchema, items[0]).map((one) => [...items, one])];
    }
    default:
      return [...byDefault, ...(typeof current === "string" && current ? [`x${current}`, `${current}x`] : ["x"])];
  }
}
