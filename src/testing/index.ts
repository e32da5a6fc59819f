export type { Cluster, Hold, Scenario } from "./cluster.ts";
export type { Unreached } from "./coverage.ts";
export { type ExploreOptions, explore } from "./explore/explore.ts";
export { fuzz } from "./fuzz/fuzz.ts";
export type { FuzzOptions } from "./fuzz/options.ts";
export type { Fault } from "./harness/faults.ts";
export type { RunPod } from "./node/processes/run-pod.ts";
export { type ControlPlane, startControlPlane } from "./real.ts";
export { type Simulation, simulate } from "./simulate.ts";
