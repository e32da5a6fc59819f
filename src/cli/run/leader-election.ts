import { hostname } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import type { Controller } from "../../core/controller.ts";
import { LeaderElector, type ElectorDependencies } from "../../runtime/leader-election/leader-elector.ts";
import type { Runtime } from "../../runtime/runtime.ts";
import type { Shard } from "../../runtime/scope.ts";

export interface ElectionFlags {
  shard?: Shard;
  leaderElect?: boolean;
  leaderElectionId?: string;
  leaderElectionNamespace?: string;
  leaderElectLeaseDuration?: number;
  leaderElectRenewDeadline?: number;
  leaderElectRetryPeriod?: number;
}

type ElectionPeriods = Record<"leaseDuration" | "renewDeadline" | "retryPeriod", number>;

/** Checks and returns the durations of leader election. It returns `undefined` if the flags ask for no election. */
export function readElectionPeriods(flags: ElectionFlags): ElectionPeriods | undefined {
  if (!flags.leaderElect && !flags.shard) return undefined;
  const {
    leaderElectLeaseDuration: leaseDuration = 0,
    leaderElectRenewDeadline: renewDeadline = 0,
    leaderElectRetryPeriod: retryPeriod = 0,
  } = flags;
  if (renewDeadline >= leaseDuration) {
    throw new Error("--leader-elect-renew-deadline must be shorter than --leader-elect-lease-duration.");
  }
  if (retryPeriod <= 0 || retryPeriod * 2 > renewDeadline) {
    throw new Error("--leader-elect-retry-period must be above 0, and at most half of --leader-elect-renew-deadline.");
  }
  return { leaseDuration, renewDeadline, retryPeriod };
}

/** Creates the elector that the flags describe. The caller starts it. */
export function createElector(
  controllers: readonly Controller[],
  flags: ElectionFlags & ElectionPeriods,
  dependencies: ElectorDependencies,
): LeaderElector {
  const options = {
    ...flags,
    id: flags.leaderElectionId ?? controllers[0]?.name ?? "kubactor",
    namespace: flags.leaderElectionNamespace ?? dependencies.connection.namespace,
    shard: flags.shard ?? { index: 0, count: 1 },
    identity: `${hostname()}_${dependencies.environment.newId()}`,
    controllers: controllers.map(({ name }) => name),
  };
  return new LeaderElector(options, dependencies);
}

/**
 * Aborts the runtime when the Lease is lost, and resolves when the process must end. A task that ignores its signal
 * ends with the process.
 */
export function abortOnLoss(election: LeaderElector, runtime: Runtime): Promise<unknown> {
  return new Promise((resolve) => {
    // The runtime is aborted in the listener itself, so that no task runs between the loss and the abort.
    election.lost.addEventListener("abort", () =>
      resolve(Promise.race([runtime.abort("The process has lost its Lease."), delay(election.margin / 2)])),
    );
  });
}
