import type { UnknownObject } from "kubactor";
import { groupOf, isRecord } from "../objects.ts";
import type { WatchEntry } from "../watches/schema.ts";
import { snakeCaseKeys } from "./snake-case.ts";

const DEPTH_LIMIT = 64;
const JINJA = /\{[{%#]/;

type ExtraVarsRules = Pick<WatchEntry, "snakeCaseParameters" | "markUnsafe">;

/**
 * Builds the extra variables that a playbook gets from its resource, and lists the spec keys that were dropped because
 * Ansible reserves them. Throws if the resource holds something that cannot be passed as plain data.
 */
export function buildExtraVars(
  resource: UnknownObject,
  rules: ExtraVarsRules,
): { vars: Record<string, unknown>; dropped: string[] } {
  const { machine: _checkpoint, ...status } = resource.status ?? {};
  const spec = isRecord(resource.spec) ? resource.spec : {};
  const object = markAsData({ ...resource, ...(resource.status && { status }) }, rules, []);
  const converted = markAsData(rules.snakeCaseParameters ? snakeCaseKeys(spec) : spec, rules, ["spec"]);
  const parameters = Object.entries(converted as object);
  const isReserved = ([key]: [string, unknown]): boolean => key.startsWith("ansible_");

  const { name, namespace = "" } = resource.metadata;
  // Ansible's unsafe mark spreads to every value derived from a marked one, so a name is marked only if it could be a
  // template.
  const meta = { name: JINJA.test(name) ? markAsData(name, rules, []) : name, namespace };
  const legacyName = `_${groupOf(resource)}_${resource.kind.toLowerCase()}`.replaceAll(".", "_");
  const objectName = legacyName.replaceAll("-", "_");
  return {
    vars: {
      ...Object.fromEntries(parameters.filter((parameter) => !isReserved(parameter))),
      meta,
      ansible_operator_meta: meta,
      [legacyName]: object,
      [objectName]: object,
      [`${objectName}_spec`]: markAsData(spec, rules, ["spec"]),
    },
    dropped: parameters.filter(isReserved).map(([key]) => key),
  };
}

function markAsData(value: unknown, rules: ExtraVarsRules, path: string[]): unknown {
  if (typeof value === "string") return rules.markUnsafe ? { __ansible_unsafe: value } : value;
  if (typeof value !== "object" || value === null) return value;
  if (path.length >= DEPTH_LIMIT) {
    throw new Error(`${path.slice(0, 3).join(".")} is nested more than ${DEPTH_LIMIT} levels deep.`);
  }
  if (Array.isArray(value)) return value.map((item, index) => markAsData(item, rules, [...path, String(index)]));
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => {
      // Ansible's JSON cannot mark a key as unsafe, and it treats a map with an `__ansible_` key as an instruction.
      if (rules.markUnsafe && (JINJA.test(key) || /^__ansible_(unsafe|vault|type)$/.test(key))) {
        throw new Error(`Ansible would not take the key ${[...path, key].join(".")} as plain text. Rename it.`);
      }
      return [key, markAsData(member, rules, [...path, key])];
    }),
  );
}
