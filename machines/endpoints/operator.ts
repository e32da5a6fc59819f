import { type Connection, defineOperator, type Operator } from "kubactor";
import type { SchedulerLike } from "rxjs";
import { z } from "zod";
import { endpointsController } from "./controller.ts";
import { fromService } from "./from-service.ts";
import { parseRange } from "./plan/address.ts";
import { type ServiceRangeSource, serviceCidrKind } from "./plan/cluster-ranges.ts";
import { createPolicy } from "./plan/policy.ts";
import type { Transport } from "./probes/send.ts";
import { MONOTONIC_CLOCK } from "./probing/clock.ts";
import { Prober } from "./probing/prober.ts";

const ranges = z
  .array(z.string().refine(parseRange, "must be an address, or a range such as 10.0.0.0/8 or fd00::/8"))
  .default([]);

const options = z.object({
  allow: ranges.describe("A range that hosts may be in. Once one is given, all other addresses are denied."),
  deny: ranges.describe(
    "A range that hosts may not be in, beside the cluster's own, metadata services, loopback, link-local and multicast.",
  ),
  maxConcurrentProbes: z
    .int()
    .min(2)
    .default(4096)
    .describe("How many probes may run at once. Half of these slots are reserved for hosts that answer."),
});

/**
 * Creates the endpoints operator. Without `discover`, as in a simulation, it assumes that the cluster has no Service
 * ranges.
 */
export function endpointsOperator(
  transport: Transport,
  clock: SchedulerLike = MONOTONIC_CLOCK,
  discover?: (connection: Connection) => Promise<ServiceRangeSource>,
): Operator {
  return defineOperator({
    options,
    async controllers({ options: given, metrics, connection, offline, log }) {
      const services = offline ? { kind: serviceCidrKind() } : await discover?.(connection);
      if (services?.fixed?.length === 0 && given.allow.length === 0) {
        const cause = `The cluster's Service range is not known: this API server has no ServiceCIDRs, and did not name the range in a dry run in ${connection.namespace}.`;
        if (given.deny.length === 0) throw new Error(`${cause} Give it with --deny, or use --allow.`);
        log.warn(`${cause} Make sure that --deny covers it.`);
      }
      const onProbe =
        metrics && (await import("./probing/metrics.ts")).registerMetrics(metrics, () => prober.resources);
      const prober: Prober = new Prober({ transport, clock, limit: given.maxConcurrentProbes, onProbe });
      return [endpointsController(createPolicy(given), prober, services)];
    },
    generator: fromService,
  });
}
