import { hostname } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import type { Controller } from "../core/controller.ts";
import { LeaderElector, type ElectorDependencies } from "../runtime/leader-election/leader-elector.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Shard } from "../runtime/scope.ts";

export interface ElectionFlags {
  shard?: Shard;
  leaderElect?: boolean;
  leaderElectionId?: string;
  leaderElectionNamespace?: string;
  leaderElectLeaseDuration?: number;
  leaderElectRenewDeadline?: number;
  leaderElectRetryPeriod?: number;
}

type Periods = Record<"leaseDuration" | "renewDeadline" | "retryPeriod", number>;

/** The times of the election, if there is to be one. */
export function periodsOf(flags: ElectionFlags): Periods | undefined {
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

export function electionFor(
  controllers: readonly Controller[],
  flags: ElectionFlags & Periods,
  setting: ElectorDependencies,
): LeaderElector {
  const options = {
    ...flags,
    id: flags.leaderElectionId ?? controllers[0]?.name ?? "kubactor",
    namespace: flags.leaderElectionNamespace ?? setting.connection.namespace,
    shard: flags.shard ?? { index: 0, count: 1 },
    identity: `${hostname()}_${setting.environment.newId()}`,
    controllers: controllers.map(({ name }) => name),
  };
  return new LeaderElector(options, setting);
}

/** Resolves once the Lease is lost and the process must end. A task that ignores its signal then ends with it. */
export function abortOnLoss(election: LeaderElector, runtime: Runtime): Promise<unknown> {
  return new Promise((resolve) => {
    // In the listener itself, so that no task runs between the loss and its abort.
    election.lost.addEventListener("abort", () =>
      resolve(Promise.race([runtime.abort("The process has lost its Lease."), delay(election.margin / 2)])),
    );
  });
}
