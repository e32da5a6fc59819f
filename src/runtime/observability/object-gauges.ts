import type { Logger } from "pino";
import type { Gauge } from "prom-client";
import type { CompiledController } from "../../core/controller.ts";
import type { ObjectGauge } from "../../core/gauges.ts";
import { messageOf } from "../../resource/errors.ts";
import { type KubeObject, sameKind } from "../../resource/object.ts";
import type { DedupLogger } from "./dedup-logger.ts";
import type { Metrics } from "./metrics.ts";

/** The most series that one gauge of one controller has in a process. */
export const MAX_GAUGE_SERIES = 10_000;

/** An object that a controller serves. */
export interface GaugeSource {
  object(): KubeObject;
  /** The context that `status` would get. Undefined if the machine has not started, or its spec or checkpoint is unusable. */
  readContext(): object | undefined;
  logger(): Logger;
}

type Omission = "error" | "limit" | "no_context";

/** One gauge of one controller, during one scrape. */
interface Reading {
  name: string;
  value: ObjectGauge<object>["value"];
  series: number;
  omitted: Record<Omission, number>;
}

/** Serves the `gauges` of a process's controllers. Each scrape makes the series anew, so none outlasts its object. */
export class ObjectGauges {
  readonly #dedupLog: DedupLogger;
  readonly #gauges: Map<string, { owner: CompiledController; metric: Gauge<"namespace" | "name"> }> = new Map();
  readonly #omitted: Gauge<"controller" | "gauge" | "reason">;

  /** Throws if a name is taken. Controllers of one kind serve different objects, and so may share a gauge. */
  constructor(metrics: Metrics, controllers: readonly CompiledController[], dedupLog: DedupLogger) {
    this.#dedupLog = dedupLog;
    const about = "Objects that lack a series of one of a controller's gauges.";
    this.#omitted = metrics.createGauge("kubactor_gauge_omitted_objects", about, "controller", "gauge", "reason");
    for (const owner of controllers) {
      for (const [name, { help }] of Object.entries(owner.options.gauges ?? {})) {
        const other = this.#gauges.get(name)?.owner;
        if (other && sameKind(other.resource, owner.resource)) continue;
        if (metrics.registry.getSingleMetric(name)) {
          const holder = other ? `a gauge of ${other.name}` : "another metric";
          throw new Error(`The gauge ${name} of the controller ${owner.name} has the name of ${holder}. Rename it.`);
        }
        this.#gauges.set(name, { owner, metric: metrics.createGauge(name, help, "namespace", "name") });
      }
    }
  }

  update(served: readonly { controller: CompiledController; listServed(): Iterable<GaugeSource> }[]): void {
    for (const { metric } of this.#gauges.values()) metric.reset();
    for (const runner of served) {
      if (runner.controller.options.gauges) this.#updateController(runner.controller, runner.listServed());
    }
  }

  #updateController({ name: controller, options }: CompiledController, sources: Iterable<GaugeSource>): void {
    const readings = Object.entries(options.gauges ?? {}).map(
      ([name, { value }]): Reading => ({ name, value, series: 0, omitted: { error: 0, limit: 0, no_context: 0 } }),
    );
    for (const source of sources) {
      const context = source.readContext();
      for (const reading of readings) {
        const omission = context ? this.#setSeries(reading, source, context) : "no_context";
        if (omission) reading.omitted[omission]++;
      }
    }
    for (const { name: gauge, omitted } of readings) {
      for (const [reason, count] of Object.entries(omitted)) this.#omitted.set({ controller, gauge, reason }, count);
      if (omitted.limit === 0) continue;
      this.#dedupLog.error(
        `gauge limit ${gauge}`,
        `The gauge ${gauge} is at its limit of ${MAX_GAUGE_SERIES} series, so ${omitted.limit} objects have none. Return undefined for those that need none, or add shards.`,
      );
    }
  }

  #setSeries(reading: Reading, source: GaugeSource, context: object): Omission | undefined {
    try {
      const value = toSample(reading.value(context));
      if (value === undefined) return undefined;
      if (reading.series === MAX_GAUGE_SERIES) return "limit";
      const { namespace = "", name } = source.object().metadata;
      this.#gauges.get(reading.name)?.metric.set({ namespace, name }, value);
      reading.series++;
      return undefined;
    } catch (error) {
      if (reading.omitted.error === 0) {
        const message = `The gauge ${reading.name} failed, so the object has no series: ${messageOf(error)}`;
        this.#dedupLog.error(`gauge ${reading.name}`, message, source.logger());
      }
      return "error";
    }
  }
}

function toSample(value: unknown): number | undefined {
  if (value === undefined || value === null) return undefined;
  if (typeof value === "boolean" || (typeof value === "number" && !Number.isNaN(value))) return Number(value);
  if (value instanceof Promise) {
    value.catch(() => {});
    throw new Error("its value is async. Have a task put the result into the context.");
  }
  throw new Error(`its value is ${typeof value === "number" ? "NaN" : `of the type ${typeof value}`}, not a number.`);
}
