import { isDeepStrictEqual } from "node:util";
import fc from "fast-check";
import type { z } from "zod";
import {
  convertSpec,
  type Direction,
  findDirections,
  parseOrUndefined,
} from "../../../resource/conversion/direction.ts";
import { findLostFields } from "../../../resource/conversion/lost-fields.ts";
import { describeIssues, messageOf, shorten } from "../../../resource/errors.ts";
import { stringifyJson } from "../../../resource/formats/json-text.ts";
import type { ResourceDefinition } from "../../../resource/resource.ts";
import { arbitraryValue } from "../../arbitrary-value.ts";
import { formatList, type KindViolation } from "../finding.ts";

const SAMPLING = { seed: 1, numRuns: 300 } as const;
/** It moves each part of a date, from the year to the millisecond. */
const CLOCK_SHIFT = 400 * 86_400_000 + 3_661_001;

/** Says what is wrong with the conversion of one valid spec, if anything is. */
type Judge = (spec: unknown) => Pick<KindViolation, "problem" | "fix"> | undefined;

/** Runs `up` and `down` on generated specs. Each finding shows the smallest spec that was found to cause it. */
export function findConversionProblems(definition: ResourceDefinition): KindViolation[] {
  return Object.keys(definition.previous ?? {}).flatMap((version) => {
    const { up, down } = findDirections(definition, version);
    return [
      ...search("bad-conversion", up.from, (spec) => judgeCall(`up of ${version}`, up, spec)),
      ...search("bad-conversion", down.from, (spec) => judgeCall(`down of ${version}`, down, spec)),
      ...search("lossy-conversion", up.from, (spec) => judgeRoundTrip(up, down, spec)),
    ].filter((violation, index, all) => all.findIndex(({ problem }) => problem === violation.problem) === index);
  });
}

function search(rule: KindViolation["rule"], { name, schema }: Direction["from"], judge: Judge): KindViolation[] {
  let hasValidSpec = false;
  let verdict: ReturnType<Judge>;
  const property = fc.property(arbitraryValue(schema, `${name} spec`), (spec) => {
    hasValidSpec ||= spec !== undefined;
    const found = spec === undefined ? undefined : judge(spec);
    verdict = found ?? verdict;
    return !found;
  });
  const { errorInstance } = fc.check(property, SAMPLING);
  if (verdict) return [{ rule, ...verdict }];
  if (errorInstance) throw errorInstance;
  if (hasValidSpec) return [];
  return [
    {
      rule: "unchecked-conversion",
      problem: `No valid spec of ${name} could be generated, so its conversion is not checked.`,
      fix: 'Give each required field that has a refinement a valid value, as in .meta({ example: "0 3 * * *" }).',
    },
  ];
}

function judgeCall(subject: string, direction: Direction, spec: unknown): ReturnType<Judge> {
  const { from, to } = direction;
  let results: unknown[];
  try {
    results = [convertSpec(direction, spec), withShiftedClock(() => convertSpec(direction, spec))];
  } catch (error) {
    return {
      problem: `The function ${subject} fails on ${show(spec)}: ${messageOf(error).replace(/\.$/, "")}.`,
      fix: `Return a spec for each valid spec of ${from.name}.`,
    };
  }
  const [first, second] = results;
  if (!isDeepStrictEqual(first, second)) {
    return {
      problem: `The function ${subject} is not pure: it turns ${show(spec)} into ${show(first)}, and then into ${show(second)}.`,
      fix: "Use nothing but the spec: no clock, no random value and no variable that changes.",
    };
  }
  const fault = findSpecFault(to.schema, first);
  if (fault === undefined) return undefined;
  return {
    problem: `The function ${subject} turns ${show(spec)} into ${show(first)}, which is not valid in ${to.name}: ${fault}.`,
    fix: `Return a spec that ${to.name} accepts, or let its schema accept this one.`,
  };
}

function judgeRoundTrip(up: Direction, down: Direction, spec: unknown): ReturnType<Judge> {
  let returned: unknown;
  try {
    returned = convertSpec(down, convertSpec(up, spec));
  } catch {
    // The other rule reports that.
    return undefined;
  }
  // Two specs that parse alike differ only in spelling.
  const [before, after] = [spec, returned].map((one) => parseOrUndefined(up.from.schema, structuredClone(one)) ?? one);
  const lost = isDeepStrictEqual(before, after) ? [] : findLostFields(spec, returned);
  if (lost.length === 0) return undefined;
  const fields = formatList(lost.map(({ path }) => ["spec", ...path].join(".")));
  return {
    problem: `The way from ${up.from.name} to ${up.to.name} and back changes ${fields}: ${show(spec)} returns as ${show(returned)}.`,
    fix: "Carry each field over in both up and down. The controller sees only what up returns.",
  };
}

function findSpecFault(schema: z.ZodType, spec: unknown): string | undefined {
  try {
    const { error } = schema.safeParse(structuredClone(spec));
    return error && describeIssues("spec", error);
  } catch (error) {
    return messageOf(error);
  }
}

/** Two calls in a row would otherwise read the same time. Nothing else runs meanwhile, since the call is synchronous. */
function withShiftedClock<T>(call: () => T): T {
  const real = Date;
  const now = (): number => real.now() + CLOCK_SHIFT;
  globalThis.Date = new Proxy(real, {
    construct: (target, args) => Reflect.construct(target, args.length > 0 ? args : [now()]) as object,
    get: (target, key) => (key === "now" ? now : (Reflect.get(target, key) as unknown)),
  });
  try {
    return call();
  } finally {
    globalThis.Date = real;
  }
}

function show(spec: unknown): string {
  return shorten(stringifyJson(spec), 300);
}
