import { endpointsOperator } from "./operator.ts";
import { discoverServiceRanges } from "./plan/cluster-ranges.ts";
import { network } from "./probes/send.ts";
import { MONOTONIC_CLOCK } from "./probing/clock.ts";

export default endpointsOperator(network(), MONOTONIC_CLOCK, discoverServiceRanges);
