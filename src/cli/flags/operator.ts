import { type Command, InvalidArgumentError, Option } from "commander";
import { z } from "zod";
import { parseBoolean } from "./parse.ts";

type OptionSchema = z.core.JSONSchema.JSONSchema;

export function toFlagName(key: string): string {
  return `--${key.replace(/[A-Z]+/g, (capitals) => `-${capitals.toLowerCase()}`).replaceAll("_", "-")}`;
}

/** The key under which the parsed flags have an option's value. */
export function toFlagKey(key: string): string {
  return new Option(toFlagName(key)).attributeName();
}

/** Gives the command one flag for each field of an operator's options. Defaults and checks are left to the schema. */
export function addFlags(command: Command, schema: z.ZodObject, operator: string): void {
  const { properties = {} } = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  for (const [key, field] of Object.entries(properties) as [string, OptionSchema][]) {
    const flag = toFlagName(key);
    if (command.options.some(({ long }) => long === flag)) {
      throw new Error(
        `The option ${key} of ${operator} would become the flag ${flag}, which already exists. Rename the option.`,
      );
    }
    const notes = [
      field.enum && `one of: ${field.enum.join(", ")}`,
      field.type === "array" && "may be repeated",
      field.default !== undefined && `default: ${JSON.stringify(field.default)}`,
    ].filter(Boolean);
    const description = [field.description, notes.length > 0 && `(${notes.join("; ")})`].filter(Boolean).join(" ");
    const option = new Option(`${flag} ${field.type === "boolean" ? "[true|false]" : "<value>"}`, description);
    option.argParser((text: string, earlier: unknown) =>
      field.type === "array"
        ? [...((earlier as unknown[]) ?? []), parseValue(text, field.items as OptionSchema)]
        : parseValue(text, field),
    );
    command.addOption(option.helpGroup(`Options of ${operator}:`));
  }
}

function pickOptions(schema: z.ZodObject, flags: object): [key: string, value: unknown][] {
  return Object.keys(schema.shape).map((key) => [key, Reflect.get(flags, toFlagKey(key))]);
}

/** Turns an operator's options back into arguments, for another process. */
export function writeFlags(schema: z.ZodObject, flags: object): string[] {
  return pickOptions(schema, flags).flatMap(([key, value]) =>
    [value ?? []].flat().map((one) => `${toFlagName(key)}=${String(one as string)}`),
  );
}

/** Reads an operator's options from the parsed flags, and checks them against its schema. */
export function readFlags(schema: z.ZodObject, flags: object): Record<string, unknown> {
  const given = pickOptions(schema, flags);
  const parsed = schema.safeParse(Object.fromEntries(given.filter(([, value]) => value !== undefined)));
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path: [key], code, message }) => {
    if (!key) return message;
    const absent = code === "invalid_type" && given.some(([name, value]) => name === key && value === undefined);
    return `${toFlagName(String(key))}${absent ? " is required" : `: ${message}`}`;
  });
  throw new Error(`${faults.join("; ")}. Add --help to see the options.`);
}

function parseValue(text: string, field: OptionSchema | undefined): unknown {
  if (field?.type === "number" || field?.type === "integer") {
    if (text.trim() === "" || Number.isNaN(Number(text))) throw new InvalidArgumentError("Give a number.");
    return Number(text);
  }
  return field?.type === "boolean" ? parseBoolean(text) : text;
}
