import { createServer, type IncomingMessage } from "node:http";
import { messageOf } from "kubactor";
import { Counter, Gauge, Histogram, type Registry, Summary } from "prom-client";
import { z } from "zod";
import { readBody, listenOnLoopback } from "../loopback.ts";

const BODY_LIMIT = 16 * 1024;
const METRIC_LIMIT = 1000;
const TYPES = { counter: Counter, gauge: Gauge, histogram: Histogram, summary: Summary };

const amount = z.number().nullish();
const flag = z.boolean().nullish();
const posted = z.object({
  name: z.string().regex(/^[A-Za-z_:][\w:]{0,199}$/, "must be the name of a metric"),
  description: z.string().nullish(),
  counter: z.object({ increment: flag, add: z.number().min(0).nullish() }).nullish(),
  gauge: z
    .object({ set: amount, increment: flag, decrement: flag, add: amount, subtract: amount, set_to_current_time: flag })
    .nullish(),
  histogram: z.object({ observe: amount }).nullish(),
  summary: z.object({ observe: amount }).nullish(),
});

type Metric = Counter | Gauge | Histogram | Summary;

/**
 * Serves the endpoint to which `operator_sdk.util.osdk_metric` posts metrics, and resolves to its port. That module
 * sends no token, so none is required.
 */
export function servePlaybookMetrics(registry: Registry, port: number, signal: AbortSignal): Promise<number> {
  const metrics = new Map<string, Metric>();
  const recordMetric = async (request: IncomingMessage): Promise<void> => {
    const body = await readBody(request, BODY_LIMIT);
    if (!body) throw new Error("A metric may take at most 16 KiB.");
    const { data, error } = posted.safeParse(JSON.parse(body.toString()));
    if (error) throw new Error(z.prettifyError(error));
    const [type, another] = (Object.keys(TYPES) as (keyof typeof TYPES)[]).filter((name) => data[name]);
    if (!type || another) throw new Error("Give exactly one of counter, gauge, histogram and summary.");

    const { name } = data;
    if (!metrics.has(name) && metrics.size >= METRIC_LIMIT) {
      throw new Error(`Playbooks may have at most ${METRIC_LIMIT} metrics, so ${name} is refused.`);
    }
    // The registry throws if the name belongs to one of the operator's own metrics.
    const metric =
      metrics.get(name) ?? new TYPES[type]({ name, help: data.description || name, registers: [registry] });
    if (!(metric instanceof TYPES[type])) throw new Error(`${name} is a metric of another type.`);
    metrics.set(name, metric);
    update(metric, data);
  };
  const server = createServer((request, response) => {
    if (request.url !== "/metrics") return void response.writeHead(404).end();
    if (request.method !== "POST") return void response.writeHead(405).end();
    recordMetric(request).then(
      () => response.end(),
      (error: unknown) => response.writeHead(400, { "content-type": "text/plain" }).end(messageOf(error)),
    );
  });
  return listenOnLoopback(server, port, "--playbook-metrics-port", signal);
}

function update(metric: Metric, { counter, gauge, histogram, summary }: z.output<typeof posted>): void {
  if (metric instanceof Counter) metric.inc(counter?.increment ? 1 : (counter?.add ?? 0));
  else if (!(metric instanceof Gauge)) {
    const value = (histogram ?? summary)?.observe;
    if (typeof value === "number") metric.observe(value);
  } else if (gauge?.set_to_current_time) metric.setToCurrentTime();
  else if (typeof gauge?.set === "number") metric.set(gauge.set);
  else {
    metric.inc(
      Number(gauge?.increment ?? 0) - Number(gauge?.decrement ?? 0) + (gauge?.add ?? 0) - (gauge?.subtract ?? 0),
    );
  }
}
