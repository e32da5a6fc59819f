import type { Logger } from "pino";
import { messageOf } from "../../resource/errors.ts";
import { chooseExporters } from "./settings.ts";
import type { Tracing } from "./tracing.ts";

/**
 * Loads OpenTelemetry if the `OTEL_*` variables ask for traces. A wrong setting is logged and does not stop the
 * controllers, since those variables are often set for a whole cluster.
 */
export async function startTracing(log: Logger): Promise<Tracing | undefined> {
  try {
    const exporters = chooseExporters(process.env);
    if (exporters.length === 0) return undefined;
    const { createTracing } = await import("./open-telemetry.ts");
    const tracing = createTracing(exporters, log);
    log.info({ exporters }, "Tracing is on.");
    return tracing;
  } catch (error) {
    log.error(`Tracing is off: ${messageOf(error)}`);
    return undefined;
  }
}
