import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { formatImage } from "../../flags/image-reference.ts";
import type { ManifestsFlags } from "../../flags/manifests.ts";
import { toFlagKey, toFlagName } from "../../flags/operator.ts";
import type { LoadedModule } from "../../load.ts";
import { type Deployable, readDeployedOptions } from "../deployable.ts";
import { expression, forEach, hasExpression, toOperand, when } from "../expression.ts";
import type { JsonSchema } from "./values.ts";

/** One of an operator's own options, as a value of the chart. */
export interface ChartOption {
  module: LoadedModule;
  key: string;
  schema: JsonSchema;
  isRequired: boolean;
  /** What the chart is written with. */
  value: unknown;
  /** If the operator derives the option from its image: the same value, with an expression for the image. */
  fromImage?: unknown;
}

/** What JavaScript's regular expressions have and Go's lack or read differently. Helm would refuse the whole schema. */
const NOT_IN_GO = /\(\?[^:]|\\[^dDwWsSbBnrt\W]|\[\^?\]|\[:|\d{4,}[,}]|\}\)+\{/;

/** Lists the operators' options. `given` has only the flags of the command line, and `image` is an expression. */
export function listOptions({ modules, flags }: Deployable, given: ManifestsFlags, image: string): ChartOption[] {
  const fromImage = readImageOptions(modules, formatImage(flags.image), image);
  return modules.flatMap((module) => {
    const { operator } = module;
    const { properties = {}, required = [] } = operator.options ? toHelmSchema(operator.options) : {};
    return Object.entries(properties).map(([key, schema]) => ({
      module,
      key,
      schema: schema as JsonSchema,
      isRequired: required.includes(key),
      value: Reflect.get(flags, toFlagKey(key)),
      fromImage: toFlagKey(key) in given ? undefined : fromImage[key],
    }));
  });
}

/** An expression for an option's value, which is nil if it is not set. */
export function referToOption(key: string): string {
  return expression(`(index $.Values.options ${toOperand(key)})`);
}

/** Builds the arguments that pass an option on to `kubactor run`, as `writeFlags` does for a value that is known. */
export function buildOptionArgs({ key, schema, fromImage }: ChartOption): string[] {
  const toArg = (value: unknown): string[] => [`${toFlagName(key)}=${String(value)}`];
  // Go would print a large number with an exponent.
  const toExactArg = (value: string): string[] => {
    const code = toOperand(value);
    return toArg(expression(`(ternary ${code} (toJson ${code}) (kindIs "string" ${code}))`));
  };
  const isText = ((schema.items as JsonSchema | undefined) ?? schema).type === "string";
  const build = isText ? toArg : toExactArg;
  const value = referToOption(key);
  return when(
    expression(`(hasKey $.Values.options ${toOperand(key)})`),
    schema.type === "array" ? forEach(expression<string[]>(toOperand(value)), "item", build) : build(value),
    [fromImage ?? []].flat().flatMap(toArg),
  );
}

/** Finds the options in which `deployed` passes the image on, so that they follow the chart's value. */
function readImageOptions(modules: readonly LoadedModule[], actual: string, image: string): Record<string, unknown> {
  const known = readDeployedOptions(modules, actual);
  const fill = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(fill) : typeof value === "string" ? value.split(image).join(actual) : value;
  let derived: Record<string, unknown> = {};
  try {
    derived = readDeployedOptions(modules, image);
  } catch {
    // The operator takes the image's name apart, which an expression does not allow. The warning below names its options.
  }
  const follows = (key: string): boolean => isDeepStrictEqual(fill(derived[key]), known[key]);
  for (const key of Object.keys(known).filter((one) => !follows(one))) {
    console.error(`The chart cannot derive options.${key} from its image. Whoever changes the image must set it too.`);
  }
  return Object.fromEntries(Object.entries(derived).filter(([key, value]) => hasExpression(value) && follows(key)));
}

/** Leaves out the checks that Helm would get wrong. The process makes them all when it starts. */
function toHelmSchema(options: z.ZodObject): JsonSchema {
  return z.toJSONSchema(options, {
    io: "input",
    target: "draft-7",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema }) {
      if (jsonSchema.type !== "string") return;
      const checks = [zodSchema, ...(zodSchema._zod.def.checks ?? [])];
      // A schema has no place for a pattern's flags, such as the one that ignores case.
      const hasFlags = checks.some(({ _zod }) => (_zod.def as { pattern?: RegExp }).pattern?.flags);
      for (const part of [jsonSchema, ...(jsonSchema.allOf ?? [])]) {
        if (hasFlags || NOT_IN_GO.test(part.pattern ?? "")) delete part.pattern;
      }
      delete jsonSchema.format;
    },
  });
}
