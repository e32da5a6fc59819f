import { endpointsOperator } from "./operator.ts";
import { network } from "./probes/send.ts";

export default endpointsOperator(network());
