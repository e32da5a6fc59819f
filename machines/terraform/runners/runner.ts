import type { Kube, Right } from "kubactor";
import type { StepRequest } from "../step/protocol.ts";

/** All that a runner needs to start one run, or to find it again. `namespace` is the state namespace. */
export interface Launch {
  namespace: string;
  request: StepRequest;
  /** The arguments of the step program. */
  args: string[];
}

export type Liveness = "running" | "absent" | { ended: string };

/** Runs the step program somewhere that outlives the operator's process. */
export interface Runner {
  readonly rights: readonly Right[];
  /** Returns the reason why the runner cannot run this version of Terraform, or undefined if it can. */
  explainMissingVersion(version: string): string | undefined;
  /** Whether another run may start now. */
  hasCapacity(): boolean;
  /** Starts the run. It does nothing if the run exists already. */
  start(launch: Launch, kube: Kube): Promise<void>;
  /** Returns `running` for as long as any process of the run could still act. `ended` says how the run ended. */
  liveness(launch: Launch, kube: Kube): Promise<Liveness>;
  /** Returns what keeps a started run from beginning, such as an image that cannot be pulled, if that is known. */
  findObstacle?(launch: Launch, kube: Kube): Promise<string | undefined>;
  /** Asks the run to save its state and end, or with `force` kills it. */
  stop(launch: Launch, kube: Kube, force: boolean): Promise<void>;
}

/** The service account of every run in a tenant's state namespace. */
export const SERVICE_ACCOUNT = "runner";
