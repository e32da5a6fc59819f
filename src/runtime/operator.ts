import type { Logger } from "pino";
import type { Registry } from "prom-client";
import type { z } from "zod";
import type { Controller } from "../core/controller.ts";
import type { Connection } from "../kube/connection.ts";

export interface OperatorContext<TOptions> {
  options: TOptions;
  /** Under a command that needs no cluster, such as `crds`, its requests fail. */
  connection: Connection;
  /** Aborted once the controllers have stopped: the time to close whatever they needed. */
  signal: AbortSignal;
  log: Logger;
  /** Where to register the operator's own metrics, if any are served. */
  metrics: Registry | undefined;
}

export interface OperatorDefinition<TOptions extends z.ZodObject = z.ZodObject> {
  /** Each field becomes a flag: `watchesFile` is `--watches-file`, with its description and default. */
  options?: TOptions;
  controllers:
    | readonly Controller[]
    | ((context: OperatorContext<z.output<TOptions>>) => readonly Controller[] | Promise<readonly Controller[]>);
}

// A registered symbol, so that the mark holds when a module brings its own copy of kubactor.
const DEFINITION: unique symbol = Symbol.for("kubactor.operator");

/** What `defineOperator` returns: a value for a module to export. */
export interface Operator {
  readonly [DEFINITION]: unknown;
}

/** Groups controllers that take flags, or that can only be made at start-up. */
export function defineOperator<TOptions extends z.ZodObject = z.ZodObject<Record<never, z.ZodType>>>(
  definition: OperatorDefinition<TOptions>,
): Operator {
  return { [DEFINITION]: definition };
}

export function definitionOf(value: unknown): OperatorDefinition | undefined {
  return (value as Partial<Operator> | undefined)?.[DEFINITION] as OperatorDefinition | undefined;
}
