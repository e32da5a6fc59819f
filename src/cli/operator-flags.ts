import { type Command, InvalidArgumentError, Option } from "commander";
import { z } from "zod";
import { parseBoolean } from "./flags.ts";

type Field = z.core.JSONSchema.JSONSchema;

function flagOf(key: string): string {
  return `--${key.replace(/[A-Z]+/g, (capitals) => `-${capitals.toLowerCase()}`).replaceAll("_", "-")}`;
}

/** Gives the command one flag for each field of an operator's options. Defaults and checks are left to the schema. */
export function addFlags(command: Command, schema: z.ZodObject, operator: string): void {
  const { properties = {} } = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  for (const [key, field] of Object.entries(properties) as [string, Field][]) {
    const flag = flagOf(key);
    if (command.options.some(({ long }) => long === flag)) {
      throw new Error(`The option ${key} of ${operator} would be ${flag}, which is taken.`);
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
        ? [...((earlier as unknown[]) ?? []), valueOf(text, field.items as Field)]
        : valueOf(text, field),
    );
    command.addOption(option.helpGroup(`Options of ${operator}:`));
  }
}

function givenIn(schema: z.ZodObject, flags: object): [key: string, value: unknown][] {
  return Object.keys(schema.shape).map((key) => [key, Reflect.get(flags, new Option(flagOf(key)).attributeName())]);
}

/** The arguments that give another process the same options. */
export function writeFlags(schema: z.ZodObject, flags: object): string[] {
  return givenIn(schema, flags).flatMap(([key, value]) =>
    [value ?? []].flat().map((one) => `${flagOf(key)}=${String(one as string)}`),
  );
}

export function readFlags(schema: z.ZodObject, flags: object): Record<string, unknown> {
  const given = givenIn(schema, flags);
  const parsed = schema.safeParse(Object.fromEntries(given.filter(([, value]) => value !== undefined)));
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path: [key], code, message }) => {
    if (!key) return message;
    const absent = code === "invalid_type" && given.some(([name, value]) => name === key && value === undefined);
    return `${flagOf(String(key))}${absent ? " is required" : `: ${message}`}`;
  });
  throw new Error(`${faults.join("; ")}. Add --help to see the options.`);
}

function valueOf(text: string, field: Field | undefined): unknown {
  if (field?.type === "number" || field?.type === "integer") {
    if (text.trim() === "" || Number.isNaN(Number(text))) throw new InvalidArgumentError("Give a number.");
    return Number(text);
  }
  return field?.type === "boolean" ? parseBoolean(text) : text;
}
