import { isRecord } from "../resource/object.ts";
import { type OptionNames, refuseUnknownOptions } from "../resource/options.ts";

/** An entry of a controller's `gauges`: a metric with one series for each object. */
export interface ObjectGauge<TContext> {
  help: string;
  /** Is called for each object at each scrape. A boolean counts as 1 or 0, and with `undefined` the object has no series. */
  value(this: void, context: TContext): number | boolean | undefined;
}

const GAUGE: OptionNames<ObjectGauge<unknown>> = { help: true, value: true };

/** Throws on a gauge that could not be served. The message completes "The controller cannot run: …". */
export function checkGauges(gauges: unknown = {}): void {
  if (!isRecord(gauges)) throw new Error("gauges must be an object, with a metric's name as each key");
  for (const [name, gauge] of Object.entries(gauges)) {
    if (!/^[a-zA-Z][a-zA-Z0-9_]*$/.test(name)) {
      throw new Error(
        `the name of a gauge must be a letter and then letters, digits and underscores, unlike "${name}"`,
      );
    }
    if (name.startsWith("kubactor_")) throw new Error(`the gauge ${name} has the runtime's own prefix. Choose another`);
    if (!isRecord(gauge) || typeof gauge.help !== "string" || !gauge.help || typeof gauge.value !== "function") {
      throw new Error(`the gauge ${name} needs a help text and a value function`);
    }
    refuseUnknownOptions(gauge, GAUGE, `the gauge ${name}`);
  }
}
