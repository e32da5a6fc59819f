import { createHash } from "node:crypto";
import type { AnyStateMachine, ContextFrom } from "xstate";
import type { z } from "zod";
import { messageOf } from "../resource/errors.ts";
import type { CacheOptions, DependentOptions, Watch } from "../resource/kube.ts";
import { groupOf, type Kind, type KubeObject, type LabelSelector } from "../resource/object.ts";
import type { AnyResource } from "../resource/resource.ts";
import type { Right } from "../resource/right.ts";
import { readChart } from "./chart/chart.ts";
import { checkChart } from "./chart/check-chart.ts";
import { checkOptions } from "./check-options.ts";
import type { Command } from "./step/command.ts";
import type { CompiledChart } from "./step/checkpoint-draft.ts";
import { createInterpreter } from "./chart/interpreter.ts";
import type { Migrate } from "./checkpoint/progress.ts";
import type { StatusPatch, Summary } from "./status/status.ts";

type StatusOf<T> = T extends { status?: infer TStatus } ? NonNullable<TStatus> : object;

/**
 * Makes an undeclared status field a type error. TypeScript lets a function return extra fields, but the CRD would
 * refuse them.
 */
type Declared<T, TFields extends PropertyKey> = {
  [K in TFields]?: K extends FieldOf<StatusOf<T>> ? unknown : "not a field of the resource's status";
};

type FieldOf<TStatus> = [keyof TStatus] extends [never]
  ? PropertyKey
  : string extends keyof TStatus
    ? PropertyKey
    : keyof TStatus | "conditions";

/** The type of the objects that a machine was written for. */
type ResourceIn<TContext> = TContext extends { resource: infer T extends KubeObject } ? T : KubeObject;

/** An entry of `owns`: a kind of child, alone or with options for its cache. */
export type Owned<T extends KubeObject> = Kind<T> | ({ resource: Kind<T> } & DependentOptions<T>);

/** The argument of `defineController`. */
export interface ControllerOptions<
  T extends KubeObject = KubeObject,
  TMachine extends AnyStateMachine = AnyStateMachine,
  TOwned extends KubeObject[] = KubeObject[],
  TWatched extends KubeObject[] = KubeObject[],
  TFields extends PropertyKey = never,
> extends CacheOptions<NoInfer<T>> {
  resource: Kind<T> & AnyResource & NoInfer<Kind<ResourceIn<ContextFrom<TMachine>>>>;
  machine: TMachine;
  /** The name used in the children's label, the field manager and the finalizer. `kind.group` by default. */
  name?: string;
  /**
   * Like `filter`, limits which objects the controller serves. An object that stops matching is released with no
   * clean-up.
   */
  selector?: LabelSelector;
  /** With `true`, an object that stops matching `selector` or `filter` is cleaned up as if it were deleted. */
  cleanUpUnmatched?: boolean;
  /**
   * The kinds of children to cache. A change of one wakes its owner. Only objects with the controller's label are
   * cached.
   */
  owns?: { [K in keyof TOwned]: Owned<TOwned[K]> };
  /** Objects that the controller depends on without owning them. */
  watches?: {
    [K in keyof TWatched]: Watch<TWatched[K], NoInfer<T>> & ({ name: string } | { refs: unknown } | { map: unknown });
  };
  /** The further RBAC rights that its tasks need, for `kubactor manifests`. */
  rights?: readonly Right[];
  /** The status fields to write beside the standard ones. */
  status?(
    this: void,
    context: ContextFrom<TMachine>,
  ): StatusPatch<StatusOf<NoInfer<T>>> & Declared<NoInfer<T>, TFields>;
  /** Replaces the standard `phase`, `observedGeneration` and conditions. */
  projection?(this: void, summary: Summary): StatusPatch<StatusOf<NoInfer<T>>>;
  /** What counts as a change of the resource, in place of its generation. Only a hash of the result is stored. */
  fingerprint?(this: void, resource: NoInfer<T>): unknown;
  /** Upgrades the checkpoints that an older version of the machine stored. */
  migrate?: Migrate;
  /** Maps another status field onto commands. `clear` returns the status change that removes one. */
  commands?: {
    read(this: void, resource: NoInfer<T>): Command | undefined;
    clear(this: void, resource: NoInfer<T>): StatusPatch<StatusOf<NoInfer<T>>>;
  };
  /**
   * `name` replaces the default finalizer. `replaces` lists the finalizers of an earlier controller, which are taken
   * over or removed.
   */
  finalizer?: { name?: string; replaces?: string[] };
  /**
   * Where checkpoints are kept: in status by default. With `"memory"` nothing is stored, and every machine starts
   * afresh after a restart. `"auto"` is for someone else's CRD: it uses status if the CRD keeps a checkpoint there, and
   * memory otherwise.
   */
  checkpoint?: "status" | "memory" | "auto";
  /** With `false`, a restart does not raise `dependents.changed`. */
  recheck?: boolean;
  /** How many transitions a checkpoint lists. 8 by default. */
  history?: number;
  /** How many tasks run at once. 16 by default. */
  concurrency?: number;
}

// The symbol is registered, so that a controller is recognised even if its module imports another copy of kubactor.
const COMPILED: unique symbol = Symbol.for("kubactor.controller");

/** What `defineController` returns: a value for a module to export. */
export interface Controller {
  readonly name: string;
  readonly [COMPILED]: unknown;
}

/** A controller as the runtime sees it: checked, and with its defaults filled in. */
export interface CompiledController extends CompiledChart {
  name: string;
  resource: AnyResource;
  options: ControllerOptions;
  commands: Record<string, z.ZodType>;
  migrate: Migrate | undefined;
  finalizer: string;
  /** False if the options say `checkpoint: "memory"`. */
  durable: boolean;
}

export const DOMAIN = "kubactor.dev";
export const PAUSED_ANNOTATION: string = `${DOMAIN}/paused`;

/** Joins a resource to its machine. Throws, naming the state, if the machine uses what would not survive a restart. */
export function defineController<
  T extends KubeObject,
  TMachine extends AnyStateMachine,
  TOwned extends KubeObject[] = [],
  TWatched extends KubeObject[] = [],
  TFields extends PropertyKey = never,
>(given: ControllerOptions<T, TMachine, TOwned, TWatched, TFields>): Controller {
  const options = given as unknown as ControllerOptions;
  const { resource, machine } = options;
  if (typeof resource?.kind !== "string" || !machine?.root) {
    throw new Error("defineController needs a resource, from defineResource, and a machine, from createMachine.");
  }
  try {
    const chart = readChart(machine);
    checkChart(chart);
    const name = options.name ?? deriveName(resource);
    checkOptions(options, name, chart);
    const compiled: CompiledController = {
      name,
      resource,
      options,
      chart,
      interpreter: createInterpreter(chart),
      historyLength: options.history ?? 8,
      commands: resource.definition?.commands ?? {},
      migrate: options.migrate,
      finalizer: options.finalizer?.name ?? `${DOMAIN}/${name}`,
      durable: options.checkpoint !== "memory",
    };
    return { name, [COMPILED]: compiled };
  } catch (error) {
    throw new Error(`The ${resource.kind} controller cannot run: ${messageOf(error).replace(/\.$/, "")}.`);
  }
}

export function isController(value: unknown): value is Controller {
  return typeof value === "object" && value !== null && COMPILED in value;
}

export function getCompiled(controller: Controller): CompiledController {
  return controller[COMPILED] as CompiledController;
}

/**
 * The default name is `kind.group`. It must fit a label's value, so a long one is cut to 63 characters, ending in a
 * hash that keeps it unique.
 */
function deriveName(resource: Kind): string {
  const name = [resource.kind.toLowerCase(), groupOf(resource)].filter(Boolean).join(".");
  return name.length <= 63
    ? name
    : `${name.slice(0, 54)}-${createHash("sha256").update(name).digest("hex").slice(0, 8)}`;
}
