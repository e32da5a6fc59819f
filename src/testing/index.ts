export type { Cluster, ClusterOptions, Hold, Scenario, Subject } from "./cluster.ts";
export { type ExploreOptions, explore } from "./explore/explore.ts";
export type { Fault, FaultKind } from "./rig/faults.ts";
export { type ControlPlane, startControlPlane } from "./real.ts";
export { type Objects, type Simulation, simulate } from "./simulate.ts";
