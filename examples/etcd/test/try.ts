// What `npm run local` runs.

import { once } from "node:events";
import { startLocalCluster } from "./local.ts";

const { plane, startOperator } = await startLocalCluster();
const operator = startOperator();
operator.stderr.pipe(process.stderr);
console.log(`In another terminal, run:\n\n  export KUBECONFIG=${plane.kubeconfig}\n\nCtrl-C stops everything.\n`);
await Promise.race([once(process, "SIGINT"), once(operator, "exit")]);
operator.kill();
await plane.stop();
