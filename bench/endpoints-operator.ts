import { endpointsOperator } from "../machines/endpoints/operator.ts";
import { network } from "../machines/endpoints/probes/send.ts";

/** The built-in operator, with every probe sent to loopback, which the API server would refuse as a host. */
export default endpointsOperator(network(({ port }) => ({ host: "127.0.0.1", port })));
