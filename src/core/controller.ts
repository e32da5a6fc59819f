import { createHash } from "node:crypto";
import type { AnyStateMachine } from "xstate";
import type { z } from "zod";
import { messageOf } from "../resource/errors.ts";
import { groupOf, type Kind, type KubeObject, sameKind } from "../resource/object.ts";
import type { AnyResource } from "../resource/resource.ts";
import { type Chart, listAllTasks, listCharts, readChart, type Task } from "./chart/chart.ts";
import { checkChart } from "./chart/check-chart.ts";
import { getInterpreter } from "./chart/interpreter.ts";
import type { Migrate } from "./checkpoint/progress.ts";
import { checkOptions, type ControllerOptions } from "./controller-options.ts";
import type { PermitOptions } from "../resource/permit.ts";
import { findPermitOptions } from "./step/permits.ts";
import type { CompiledChart } from "./step/checkpoint-draft.ts";

export type { ControllerOptions };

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
  /** The permits that any of its machines can ask for. */
  permits: readonly PermitOptions[];
  /** Whether a task from `Resource.child` has `onExit: "delete"`. */
  deletesChildrenOnExit: boolean;
  /** False if the options say `checkpoint: "memory"`. */
  readonly durable: boolean;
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
    for (const found of listCharts(chart)) getInterpreter(found.chart);
    const compiled: CompiledController = {
      name,
      resource,
      options: withChildKinds(options, chart),
      chart,
      historyLength: options.history ?? 32,
      commands: resource.definition?.commands ?? {},
      migrate: options.migrate,
      finalizer: options.finalizer?.name ?? `${DOMAIN}/${name}`,
      permits: listAllTasks(chart).flatMap((task) => findPermitOptions(task) ?? []),
      deletesChildrenOnExit: listAllTasks(chart).some(
        ({ work }) => work.type === "promise" && work.child?.onExit === "delete",
      ),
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

/** Whether a task is declared to read and change nothing but the cluster, by itself or else by its controller. */
export function isClusterOnly({ options }: Pick<CompiledController, "options">, { work }: Task): boolean {
  return work.options?.clusterOnly ?? options.clusterOnly ?? false;
}

/** Adds to `owns` the kinds of the tasks from `Resource.child`. */
function withChildKinds(options: ControllerOptions, chart: Chart): ControllerOptions {
  const owns = [...(options.owns ?? [])];
  for (const { name, work } of listAllTasks(chart)) {
    const kind = work.type === "promise" ? work.child?.kind : undefined;
    if (!kind) continue;
    const entry = owns.find((owned) => sameKind("resource" in owned ? owned.resource : owned, kind));
    if (!entry) owns.push(kind);
    else if ("resource" in entry && (entry.metadataOnly ?? entry.trim ?? entry.filter)) {
      throw new Error(
        `"${name}" waits for a ${kind.kind} to be ready, so its entry in owns cannot have metadataOnly, trim or filter`,
      );
    }
  }
  return owns.length === (options.owns?.length ?? 0) ? options : { ...options, owns };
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
