import { defineOperator, type Operator } from "kubactor";
import { asyncScheduler, type SchedulerLike } from "rxjs";
import { z } from "zod";
import { endpointsController } from "./controller.ts";
import { fromService } from "./from-service.ts";
import { rangeOf } from "./plan/address.ts";
import { createPolicy } from "./plan/policy.ts";
import type { Transport } from "./probes/send.ts";
import { Prober } from "./probing/prober.ts";

const ranges = z
  .array(z.string().refine(rangeOf, "must be an address, or a range such as 10.0.0.0/8 or fd00::/8"))
  .default([]);

const options = z.object({
  allow: ranges.describe("A range that hosts may be in. Once one is given, all other addresses are denied."),
  deny: ranges.describe("A range that hosts may not be in, beside loopback, link-local and multicast."),
  maxConcurrentProbes: z.int().min(2).default(4096).describe("Half of them are kept for hosts that answer."),
});

export function endpointsOperator(transport: Transport, clock: SchedulerLike = asyncScheduler): Operator {
  return defineOperator({
    options,
    async controllers({ options: given, metrics }) {
      const onProbe = metrics && (await import("./probing/metrics.ts")).registerMetrics(metrics, () => prober.rosters);
      const prober: Prober = new Prober({ transport, clock, limit: given.maxConcurrentProbes, onProbe });
      return [endpointsController(createPolicy(given), prober)];
    },
    generator: fromService,
  });
}
