import { type Observable, of } from "rxjs";
import { z } from "zod";
import type { CompiledController } from "../../src/core/controller.ts";
import type { Outline } from "../../src/core/outline/format.ts";
import { type OutlineTree, indexOutline } from "../../src/core/outline/tree.ts";
import { summarizeObject } from "../../src/analysis/describe/object-summary.ts";
import { messageOf } from "../../src/resource/errors.ts";
import { groupOf, sameKind, type UnknownObject } from "../../src/resource/object.ts";
import type { Manifest } from "../../src/resource/crd/admission-policy.ts";
import type { Catalog, ChartAnswer, Move, Simulated } from "../protocol.ts";
import type { Backend } from "./backend.ts";
import { chartedOf, revisionOf } from "./kinds.ts";
import { Layouts } from "./layouts.ts";
import { isSecret } from "./mirror.ts";
import { Rehearsal } from "./rehearsal.ts";
import { dependentOf, subjectOf } from "./subject.ts";

/** When every simulation begins, so that a URL always leads to the same. */
const EPOCH = Date.parse("2030-01-01T00:00:00Z");
const MOST_TRANSITIONS = 500;

interface Stage {
  controller: CompiledController;
  tree: OutlineTree;
  chart: Promise<ChartAnswer>;
  example: Manifest | undefined;
}

/** Keeps nothing between requests: each brings all its moves, and the core is pure. */
export class SimulationBackend implements Backend {
  readonly #stages: Map<string, Stage> = new Map();
  readonly #catalog: Catalog;

  /** Each machine starts on the first of the `examples` that is of its kind. */
  constructor(controllers: readonly CompiledController[], examples: readonly Manifest[]) {
    const layouts = new Layouts();
    const kinds = controllers.map((controller) => {
      const charted = chartedOf(controller);
      const outline = charted.outline as Outline;
      const example = examples.find((manifest) => sameKind(manifest, charted.kind));
      this.#stages.set(charted.id, { controller, tree: indexOutline(outline), chart: layouts.draw(outline), example });
      return { id: charted.id, kind: outline.kind, group: groupOf(charted.kind), revision: revisionOf(charted) };
    });
    this.#catalog = { server: undefined, namespace: undefined, readOnly: false, access: { is: "live" }, kinds };
  }

  catalog(): Observable<Catalog> {
    return of(this.#catalog);
  }

  chart(kind: string): Promise<ChartAnswer> {
    return this.#stage(kind).chart;
  }

  simulate(kind: string, moves: Move[]): Simulated {
    const stage = this.#stage(kind);
    const { controller, tree } = stage;
    const rehearsal = new Rehearsal(controller, firstObjectOf(stage), EPOCH);
    for (const [index, move] of moves.entries()) {
      try {
        rehearsal.make(move);
      } catch (error) {
        throw new Error(`Move ${index + 1} cannot be made: ${messageOf(error)}.`);
      }
    }

    const { object, now, progress, timeline, events, gone } = rehearsal;
    const standing = summarizeObject(object, tree, progress.checkpoint);
    const live = { is: "live" } as const;
    return {
      view: "object",
      access: live,
      subject: subjectOf(object, { ...standing, owed: undefined }, tree, { now }, timeline.slice(-MOST_TRANSITIONS)),
      events: { access: live, rows: events },
      dependents: [...new Set(rehearsal.dependents.map((dependent) => dependent.kind))].map((name) => {
        const objects = rehearsal.dependents.filter((dependent) => dependent.kind === name);
        const secret = objects.some(isSecret);
        return { kind: name, access: live, secret, total: objects.length, objects: objects.map(dependentOf) };
      }),
      now,
      gone,
      deleting: object.metadata.deletionTimestamp !== undefined,
      running: rehearsal.running.map(({ id, name, work }) => ({
        id,
        name,
        emits: work.type === "promise" ? undefined : work.type === "callback" ? "events" : work.emits,
        examples: work.type === "promise" ? Object.keys(work.options.examples ?? {}) : [],
      })),
    };
  }

  close(): void {}

  #stage(kind: string): Stage {
    const stage = this.#stages.get(kind);
    if (!stage) throw new Error(`No controller for ${kind} is being simulated.`);
    return stage;
  }
}

function firstObjectOf({ controller: { resource, options }, example }: Stage): UnknownObject {
  const { apiVersion, kind, definition, location } = resource;
  const schema = definition && z.toJSONSchema(definition.spec, { io: "input", unrepresentable: "any" });
  return {
    apiVersion,
    kind,
    ...(schema && { spec: leastOf(schema) }),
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

/** A value with only what the schema requires. If even that does not fit, the machine says so, and it can be edited. */
function leastOf(given: z.core.JSONSchema._JSONSchema | undefined): unknown {
  const schema = typeof given === "object" ? given : {};
  const [first] = schema.anyOf ?? schema.oneOf ?? [];
  if (first) return leastOf(first);
  const fields = (schema.required ?? []).map((key) => [key, leastOf(schema.properties?.[key])]);
  const number = Math.min(Math.max(schema.minimum ?? 1, 1), schema.maximum ?? Infinity);
  const byType = { object: Object.fromEntries(fields), array: [], boolean: false, number, integer: number };
  return schema.const ?? schema.enum?.[0] ?? byType[schema.type as keyof typeof byType] ?? "example";
}
