import { type Observable, of } from "rxjs";
import { z } from "zod";
import type { CompiledController } from "../../../src/core/controller.ts";
import type { Outline } from "../../../src/core/outline/format.ts";
import { type OutlineTree, indexOutline } from "../../../src/core/outline/tree.ts";
import { summarizeObject } from "../../../src/analysis/describe/object-summary.ts";
import { messageOf } from "../../../src/resource/errors.ts";
import { groupOf, sameKind, type UnknownObject } from "../../../src/resource/object.ts";
import { formatPool } from "../../../src/resource/permit.ts";
import type { Manifest } from "../../../src/resource/crd/admission-policy.ts";
import type { Catalog } from "../../protocol/views.ts";
import type { ChartAnswer } from "../../protocol/chart.ts";
import type { SimulationMove, SimulatedView } from "../../protocol/simulation.ts";
import type { VisualizerBackend } from "../backend.ts";
import { describeKind, hashChart } from "../kinds.ts";
import { LayoutPool } from "../layout-pool.ts";
import { isSecret } from "../watch-query.ts";
import { MachineSimulator } from "./machine-simulator.ts";
import { buildDependentDetails, buildObjectDetails } from "../object-details.ts";

/** The time at which every simulation begins, so that the same URL always shows the same result. */
const EPOCH = Date.parse("2030-01-01T00:00:00Z");
const MOST_TRANSITIONS = 500;

interface SimulatedKind {
  controller: CompiledController;
  tree: OutlineTree;
  chart: Promise<ChartAnswer>;
  example: Manifest | undefined;
}

/** Serves simulations, with no cluster. It keeps no state: each request brings all the moves, which are replayed. */
export class SimulationBackend implements VisualizerBackend {
  readonly #kinds: Map<string, SimulatedKind> = new Map();
  readonly #catalog: Catalog;

  /** Each machine starts on the first of the `examples` that is of its kind. */
  constructor(controllers: readonly CompiledController[], examples: readonly Manifest[]) {
    const layouts = new LayoutPool();
    const kinds = controllers.map((controller) => {
      const charted = describeKind(controller);
      const outline = charted.outline as Outline;
      const example = examples.find((manifest) => sameKind(manifest, charted.kind));
      this.#kinds.set(charted.id, { controller, tree: indexOutline(outline), chart: layouts.layOut(outline), example });
      return { id: charted.id, kind: outline.kind, group: groupOf(charted.kind), revision: hashChart(charted) };
    });
    this.#catalog = { server: undefined, namespace: undefined, readOnly: false, access: { is: "live" }, kinds };
  }

  catalog(): Observable<Catalog> {
    return of(this.#catalog);
  }

  chart(kind: string): Promise<ChartAnswer> {
    return this.#getKind(kind).chart;
  }

  simulate(kind: string, moves: SimulationMove[]): SimulatedView {
    const simulated = this.#getKind(kind);
    const { controller, tree } = simulated;
    const simulator = new MachineSimulator(controller, createFirstObject(simulated), EPOCH);
    for (const [index, move] of moves.entries()) {
      try {
        simulator.applyMove(move);
      } catch (error) {
        throw new Error(`Move ${index + 1} cannot be made: ${messageOf(error)}.`);
      }
    }

    const { object, now, progress, timeline, events, gone } = simulator;
    const summary = summarizeObject(object, tree, progress.checkpoint);
    const live = { is: "live" } as const;
    return {
      view: "object",
      access: live,
      details: buildObjectDetails(
        object,
        { ...summary, owed: undefined },
        tree,
        { now },
        timeline.slice(-MOST_TRANSITIONS),
      ),
      events: { access: live, rows: events },
      dependents: [...new Set(simulator.dependents.map((dependent) => dependent.kind))].map((name) => {
        const objects = simulator.dependents.filter((dependent) => dependent.kind === name);
        const secret = objects.some(isSecret);
        return { kind: name, access: live, secret, total: objects.length, objects: objects.map(buildDependentDetails) };
      }),
      now,
      gone,
      deleting: object.metadata.deletionTimestamp !== undefined,
      awaitedPermits: simulator.running.flatMap(({ id, record: { permit } }) =>
        permit ? { id, pool: formatPool(permit) } : [],
      ),
      running: simulator.running
        .filter(({ record }) => !record.permit)
        .map(({ id, task: { name, work } }) => ({
          id,
          name,
          emits: work.type === "promise" ? undefined : work.type === "callback" ? "events" : work.emits,
          examples: work.type === "promise" ? Object.keys(work.options.examples ?? {}) : [],
        })),
    };
  }

  close(): void {}

  #getKind(kind: string): SimulatedKind {
    const simulated = this.#kinds.get(kind);
    if (!simulated) throw new Error(`No controller for ${kind} is being simulated.`);
    return simulated;
  }
}

function createFirstObject({ controller: { resource, options }, example }: SimulatedKind): UnknownObject {
  const { apiVersion, kind, definition, location } = resource;
  const schema = definition && z.toJSONSchema(definition.spec, { io: "input", unrepresentable: "any" });
  return {
    apiVersion,
    kind,
    ...(schema && { spec: createMinimalValue(schema) }),
    ...structuredClone(example),
    metadata: {
      name: "example",
      namespace: location?.namespaced === false ? undefined : "default",
      labels: options.selector?.matchLabels,
      ...structuredClone(example?.metadata),
      uid: "simulated",
      resourceVersion: "1",
      generation: 1,
      creationTimestamp: new Date(EPOCH).toISOString(),
    },
  };
}

/** Makes a value with only what the schema requires. If that is invalid, the page says so and lets it be edited. */
function createMinimalValue(given: z.core.JSONSchema._JSONSchema | undefined): unknown {
  const schema = typeof given === "object" ? given : {};
  const [first] = schema.anyOf ?? schema.oneOf ?? [];
  if (first) return createMinimalValue(first);
  const fields = (schema.required ?? []).map((key) => [key, createMinimalValue(schema.properties?.[key])]);
  const number = Math.min(Math.max(schema.minimum ?? 1, 1), schema.maximum ?? Infinity);
  const byType = { object: Object.fromEntries(fields), array: [], boolean: false, number, integer: number };
  return schema.const ?? schema.enum?.[0] ?? byType[schema.type as keyof typeof byType] ?? "example";
}
