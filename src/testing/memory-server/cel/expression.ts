import { createRequire } from "node:module";
import type { Environment } from "@marcbachmann/cel-js";

type Library = typeof import("@marcbachmann/cel-js");

export type Evaluation =
  | { value: unknown }
  /** The real server fails in the same way, as on a field that is absent. */
  | { error: string }
  /** Why the library cannot tell what the real server would say. */
  | { unsupported: string };

/** The library cannot compare what `value()` returns unless it knows that `oldSelf` is an optional. */
type OldSelfType = "dyn" | "optional<dyn>";

type Program = (variables: Record<string, unknown>) => Evaluation;

/** The errors that are the expression's own, in the real server's words. Any other may be a gap in the library. */
const ERRORS: Record<string, (summary: string) => string> = {
  no_such_key: (summary) => summary.replace("No such", "no such"),
  index_out_of_bounds: (summary) => `index out of bounds: ${/-?\d+/.exec(summary)?.[0]}`,
  division_by_zero: () => "division by zero",
  modulo_by_zero: () => "modulus by zero",
  numeric_overflow: () => "integer overflow",
  optional_value_missing: () => "optional.none() dereference",
};

/** The library matches with JavaScript's patterns, which accept these parts of Go's but give them another meaning. */
const GO_ONLY_PATTERN = /\[:\^?[a-z]+:\]|\\[pPAzQ]|\\x\{/;

/** A program depends only on its key, so all the servers of a process share it. */
const PROGRAMS: Map<string, Program> = new Map();
let loaded: { library: Library; environments: Record<OldSelfType, Environment> } | undefined;

/** Evaluates a CEL expression. The library is loaded by the first call. */
export function evaluateCel(expression: string, variables: Record<string, unknown>): Evaluation {
  const oldSelfType = variables.oldSelf instanceof load().library.Optional ? "optional<dyn>" : "dyn";
  const key = `${oldSelfType} ${expression}`;
  const program = PROGRAMS.get(key) ?? compile(expression, load().environments[oldSelfType]);
  PROGRAMS.set(key, program);
  return program(variables);
}

/** Wraps a value as a CEL optional, which is empty for undefined. */
export function toOptional(value: unknown): unknown {
  return load().library.Optional.of(value);
}

function load(): NonNullable<typeof loaded> {
  if (loaded) return loaded;
  // A simulation counts as settled when no microtask is left, so a request cannot wait for `import()`.
  const library = createRequire(import.meta.url)("@marcbachmann/cel-js") as Library;
  const create = (oldSelfType: OldSelfType): Environment =>
    new library.Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false })
      .registerVariable("self", "dyn")
      .registerVariable("oldSelf", oldSelfType)
      .registerVariable("oldObject", "dyn");
  return (loaded = { library, environments: { dyn: create("dyn"), "optional<dyn>": create("optional<dyn>") } });
}

function compile(expression: string, environment: Environment): Program {
  const { error } = environment.check(expression);
  if (error) return () => ({ unsupported: error.summary });
  if (expression.includes("matches") && GO_ONLY_PATTERN.test(expression)) {
    return () => ({ unsupported: "Its pattern means something else in JavaScript" });
  }
  const run = environment.parse(expression);
  return (variables) => {
    try {
      return { value: run(variables) };
    } catch (thrown) {
      const { code = "", summary = String(thrown) } = thrown as { code?: string; summary?: string };
      const describe = ERRORS[code];
      return describe ? { error: describe(summary) } : { unsupported: summary };
    }
  };
}
