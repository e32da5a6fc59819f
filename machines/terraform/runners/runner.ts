import type { Kube, Right } from "kubactor";
import type { Order } from "../step/protocol.ts";

/** One order, and where it is kept. */
export interface Launch {
  namespace: string;
  order: Order;
  /** The arguments of the step program. */
  args: string[];
}

export type Liveness = "running" | "absent" | { ended: string };

/** Runs the step program somewhere that outlives the operator's process. */
export interface Runner {
  readonly rights: readonly Right[];
  /** Why it cannot run this version of Terraform, if it cannot. */
  lacks(version: string): string | undefined;
  /** Whether another run may start now. */
  hasRoom(): boolean;
  /** Starting one that is already there does nothing. */
  start(launch: Launch, kube: Kube): Promise<void>;
  /** `running` for as long as anything of it could still act. `ended` says what is known of how. */
  liveness(launch: Launch, kube: Kube): Promise<Liveness>;
  /** What keeps a run that has been started from beginning, if anything is known to. */
  findObstacle?(launch: Launch, kube: Kube): Promise<string | undefined>;
  /** Asks it to save state and end, or with `force` kills it. */
  stop(launch: Launch, kube: Kube, force: boolean): Promise<void>;
}

/** The service account of every run in a tenant's state namespace. */
export const ACCOUNT = "runner";
