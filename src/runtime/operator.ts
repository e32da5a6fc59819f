import type { Logger } from "pino";
import type { Registry } from "prom-client";
import type { z } from "zod";
import type { Controller } from "../core/controller.ts";
import type { Connection } from "../kube/transport/connection.ts";
import type { AdmissionRules, Manifest } from "../resource/crd/admission-policy.ts";
import type { ManifestGenerator } from "./generator.ts";

export interface OperatorContext<TOptions> {
  options: TOptions;
  /** Under a command that needs no cluster, such as `crds`, its requests fail. */
  connection: Connection;
  /** Aborted once the controllers have stopped: the time to close whatever they needed. */
  signal: AbortSignal;
  log: Logger;
  /** Where to register the operator's own metrics, if any are served. */
  metrics: Registry | undefined;
  /** Set if the controllers will only be read, as by `crds` and `verify`, so that nothing need be started or installed. */
  offline?: boolean;
  /** Set under `verify`, which should fail on whatever `run` would only warn of. */
  verifying?: boolean;
}

export interface DevContext<TOptions = unknown> {
  options: TOptions;
  /** To the local control plane. */
  connection: Connection;
  /** Puts a program on the controllers' PATH, if need be by fetching its conda-forge package. Resolves to whether it could. */
  provide(this: void, program: string, condaPackage: string): Promise<boolean>;
}

/** In place of an object, `crds` and `examples` take the path of a folder of manifests. */
export interface DevSetUp {
  /** Of kinds that no controller defines. They are installed before the controllers start. */
  crds?: (Manifest | string)[];
  /** Applied once the CRDs are installed, like the files in `examples/`. */
  examples?: (Manifest | string)[];
  /** Added to the controllers' command line. */
  flags?: string[];
  stop?(this: void): void | Promise<void>;
}

export interface OperatorDefinition<TOptions extends z.ZodObject = z.ZodObject> {
  /** Each field becomes a flag: `watchesFile` is `--watches-file`, with its description and default. */
  options?: TOptions;
  controllers:
    | readonly Controller[]
    | ((context: OperatorContext<z.output<TOptions>>) => readonly Controller[] | Promise<readonly Controller[]>);
  /** Rules for those who write its kinds. `crds` prints each entry as a ValidatingAdmissionPolicy. */
  admission?: readonly AdmissionRules[];
  /** The options that `kubactor manifests` deploys it with, unless its flags say otherwise. */
  deployed?(this: void, deployment: { image: string }): Partial<z.input<TOptions>>;
  /** The files or folders with the CRDs of kinds that others define. `kubactor manifests` takes plurals and scopes from them. */
  crdPaths?(this: void, context: { options: z.output<TOptions> }): readonly string[];
  /** Starts what the examples need under `kubactor dev`. It is called once, and outlasts reloads. */
  dev?(this: void, context: DevContext<z.output<TOptions>>): DevSetUp | Promise<DevSetUp>;
  /** What `kubactor generate` runs. */
  generator?: ManifestGenerator;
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

export function findOperatorDefinition(value: unknown): OperatorDefinition | undefined {
  return (value as Partial<Operator> | undefined)?.[DEFINITION] as OperatorDefinition | undefined;
}
