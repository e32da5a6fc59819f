import { asyncScheduler } from "rxjs";
import { endpointsOperator } from "./operator.ts";
import { discoverServiceRanges } from "./plan/cluster-ranges.ts";
import { network } from "./probes/send.ts";

export default endpointsOperator(network(), asyncScheduler, discoverServiceRanges);
