import { RULES } from "../../../resource/crd/openapi/schema.ts";
import { isRecord } from "../../../resource/object.ts";
import { equal, own } from "../json.ts";
import { hasItems, toItemStep } from "../managed-fields/structure.ts";
import { findMemberShape, itemOf, type Shape } from "../schema/shape.ts";
import { forbiddenValue, invalidValue, requiredValue, type StatusCause } from "../status-error.ts";
import { evaluateCel, toOptional } from "./expression.ts";
import { toCelValue } from "./values.ts";

/** An entry of `x-kubernetes-validations`. */
interface Rule {
  rule: string;
  message?: string;
  messageExpression?: string;
  fieldPath?: string;
  reason?: string;
  optionalOldSelf?: boolean;
}

/** Is told of each expression that the library cannot evaluate, and why. */
export type UncheckedListener = (expression: string, why: string) => void;

export interface RuleFailure {
  cause: StatusCause;
  /** The failure in words that quote nothing of the object. */
  summary: string;
  /** The update leaves the value as it was, so the server lets it pass. */
  isRatcheted: boolean;
}

/** One value of an object, with its counterpart in the stored object. */
interface Place {
  value: unknown;
  old: unknown;
  shape: Shape;
  path: string;
  isUnchanged: boolean;
}

/** After one of these faults, the real server evaluates no rule. */
const BLOCKING: ReadonlySet<string> = new Set(
  ["NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid"].map((name) => `FieldValue${name}`),
);
const NOT_CHECKED =
  "some validation rules were not checked because the object was invalid; correct the existing errors to complete validation";
const HAS_RULES: WeakMap<Shape, boolean> = new WeakMap();

/** Returns what a custom object's CEL rules add to the faults that were found before them. */
export function validateRules(
  { object, old, shape }: { object: unknown; old: unknown; shape: Shape },
  earlier: readonly StatusCause[],
  onUnchecked: UncheckedListener,
): StatusCause[] {
  if (!hasRules(shape)) return [];
  if (earlier.some(({ reason }) => BLOCKING.has(reason))) return [invalidValue("<nil>", null, NOT_CHECKED)];
  return findRuleFailures(object, shape, old, onUnchecked).flatMap(({ cause, isRatcheted }) =>
    isRatcheted ? [] : cause,
  );
}

/** Evaluates every rule of a schema. As on the real server, a rule at the root is never ratcheted. */
export function findRuleFailures(
  object: unknown,
  shape: Shape,
  old: unknown,
  onUnchecked: UncheckedListener,
): RuleFailure[] {
  const visit = (place: Place): RuleFailure[] => [
    ...(place.shape[RULES] ?? []).flatMap((rule) => evaluateRule(rule, place, onUnchecked) ?? []),
    ...listInnerPlaces(place).flatMap(visit),
  ];
  return hasRules(shape) ? visit({ value: object, old, shape, path: "", isUnchanged: false }) : [];
}

function hasRules(shape: Shape | undefined): boolean {
  if (typeof shape !== "object") return false;
  const inner = (): (Shape | undefined)[] => [
    shape.items,
    shape.additionalProperties,
    ...Object.values(shape.properties ?? {}),
  ];
  const found = HAS_RULES.get(shape) ?? (Boolean(shape[RULES]?.length) || inner().some(hasRules));
  HAS_RULES.set(shape, found);
  return found;
}

/** Lists the members or items that have rules in or below them. Only the items of a keyed list have counterparts. */
function listInnerPlaces({ value, old, shape, path, isUnchanged }: Place): Place[] {
  const toPlace = (inner: unknown, innerOld: unknown, innerShape: Shape | undefined, innerPath: string): Place[] => {
    if (inner === undefined || inner === null || !innerShape || !hasRules(innerShape)) return [];
    const isSame = isUnchanged || equal(inner, innerOld);
    return [{ value: inner, old: innerOld ?? undefined, shape: innerShape, path: innerPath, isUnchanged: isSame }];
  };
  if (Array.isArray(value)) {
    const isKeyed = shape["x-kubernetes-list-type"] === "map" && hasItems(value, shape) && hasItems(old, shape);
    const earlier = isKeyed ? new Map(old.map((item) => [toItemStep(item, shape), item])) : undefined;
    return (value as unknown[]).flatMap((item, index) =>
      toPlace(item, earlier?.get(toItemStep(item, shape)), itemOf(shape), `${path}[${index}]`),
    );
  }
  return Object.entries(isRecord(value) ? value : {}).flatMap(([key, member]) => {
    const innerPath = own(shape.properties, key) ? joinPath(path, key) : `${path}[${key}]`;
    return toPlace(member, own(old, key), findMemberShape(shape, key), innerPath);
  });
}

function evaluateRule(rule: Rule, place: Place, onUnchecked: UncheckedListener): RuleFailure | undefined {
  const { value, old, shape, path } = place;
  const isTransition = /(?<![.\w])oldSelf\b/.test(rule.rule.replace(/"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/g, ""));
  if (isTransition && old === undefined && !rule.optionalOldSelf) return undefined;
  const self = toCelValue(value, shape);
  const readOld = (): unknown => toCelValue(old, shape, value);
  const oldSelf = isTransition ? readOld() : undefined;
  const result = evaluateCel(rule.rule, { self, oldSelf: rule.optionalOldSelf ? toOptional(oldSelf) : oldSelf });
  if ("unsupported" in result) {
    onUnchecked(rule.rule, result.unsupported);
    return undefined;
  }
  const [text, message] = [rule.rule.trim(), rule.message?.trim()];
  if ("error" in result) {
    const cause = invalidValue(
      path || "<nil>",
      shape.type ?? "",
      `${result.error} evaluating rule: ${message ?? text}`,
    );
    return { cause, summary: `the rule ${text} cannot be evaluated`, isRatcheted: false };
  }
  if (result.value === true) return undefined;
  const summary = message ?? `failed rule: ${text}`;
  const computed =
    rule.messageExpression && computeMessage(rule.messageExpression, { self, oldSelf: readOld() }, onUnchecked);
  const cause = buildCause(rule, place, computed || summary);
  return { cause, summary, isRatcheted: !isTransition && place.isUnchanged };
}

/** Returns undefined where the real server falls back on the rule's `message`. */
function computeMessage(
  expression: string,
  variables: Record<string, unknown>,
  onUnchecked: UncheckedListener,
): string | undefined {
  const result = evaluateCel(expression, variables);
  if ("unsupported" in result) onUnchecked(expression, result.unsupported);
  const text = "value" in result && typeof result.value === "string" ? result.value.trim() : undefined;
  return text?.includes("\n") ? undefined : text;
}

function buildCause({ fieldPath, reason }: Rule, { shape, path }: Place, message: string): StatusCause {
  const field = (fieldPath ? joinPath(path, formatFieldPath(fieldPath, shape)) : path) || "<nil>";
  if (reason === "FieldValueForbidden") return forbiddenValue(field, message);
  if (reason === "FieldValueRequired") return requiredValue(field, message);
  const type = shape.type ?? "";
  return reason === "FieldValueDuplicate"
    ? { reason, field, message: `Duplicate value: "${type}"` }
    : invalidValue(field, type, message);
}

/** Turns `.env['a.b']` into `env[a.b]`. */
function formatFieldPath(fieldPath: string, root: Shape): string {
  let [path, shape]: [string, Shape | undefined] = ["", root];
  for (const [, name, quoted] of fieldPath.matchAll(/\.([^.[]+)|\['(.*?)'\]/g)) {
    const key = (name ?? quoted) as string;
    path = own(shape?.properties, key) ? joinPath(path, key) : `${path}[${key}]`;
    shape = shape && findMemberShape(shape, key);
  }
  return path;
}

function joinPath(path: string, key: string): string {
  return path ? `${path}.${key}` : key;
}
