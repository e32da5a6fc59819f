import type { Client } from "../../kube/client/client.ts";
import { hasStatus } from "../../kube/errors.ts";
import { CONTROLLERS_ANNOTATION, LEASE_LABEL, buildLeaseQuery, SHARDS_ANNOTATION } from "../../kube/client/lease.ts";
import { Lease } from "../../resource/built-in.ts";
import type { Shard } from "../scope.ts";

export interface LeaseLockOptions {
  /** Processes with the same id take turns. */
  id: string;
  namespace: string;
  shard: Shard;
  identity: string;
  controllers: readonly string[];
  /** In milliseconds. */
  leaseDuration: number;
}

/** The requests that acquire, renew and release one process's Lease. Each write requires the Lease to be as it was last read. */
export class LeaseLock {
  readonly name: string;
  readonly #options: LeaseLockOptions;
  readonly #client: Client;
  /** When each Lease was first seen at its version. Clocks differ between machines, so the times in a Lease are not trusted. */
  #firstSeenAt: Map<string, number> = new Map();
  /** Our Lease as last written. Undefined while the outcome of a write is unknown. */
  #held: Lease | undefined;
  /** The Lease of our name as last listed. */
  #listed: Lease | undefined;

  constructor(options: LeaseLockOptions, client: Client) {
    const { id, shard } = options;
    this.name = shard.count > 1 ? `${id}-${shard.index}-of-${shard.count}` : id;
    this.#options = options;
    this.#client = client;
  }

  /** Resolves to the Lease that stands in the way, or to `undefined` once ours is held and none does. */
  async tryAcquire(signal: AbortSignal): Promise<Lease | undefined> {
    const leases = await this.#list(signal);
    const own = leases.find(({ metadata }) => metadata.name === this.name);
    const others = leases.filter((lease) => this.#isOfOtherShardCount(lease));
    const blocking = [own, ...others].find((lease) => lease && this.#isLive(lease));
    if (blocking) {
      // Our Lease may still be held from an attempt that broke off, and the other process may be waiting for it.
      if (own && this.#isOurs(own)) await this.#clearHolder(own, signal);
      return blocking;
    }

    // These have expired. They are cleared, or each later process would have to wait for them to expire again.
    for (const abandoned of others) await this.#clearHolder(abandoned, signal);
    await this.#writeAsHolder(own, signal);
    // If two processes with different shard counts start at once, each writes before it lists, so at least one sees the other.
    const rival = (await this.#list(signal)).find((lease) => this.#isOfOtherShardCount(lease));
    if (rival) await this.release(signal);
    return rival;
  }

  /** Resolves to whether the Lease is still ours. */
  async renew(signal: AbortSignal): Promise<boolean> {
    const own = this.#held ?? (await this.#read(signal));
    if (!own || !this.#isOurs(own)) return false;
    await this.#writeAsHolder(own, signal);
    return true;
  }

  async release(signal: AbortSignal): Promise<void> {
    this.#held = undefined;
    for (;;) {
      const own = await this.#read(signal);
      try {
        if (own && this.#isOurs(own)) await this.#clearHolder(own, signal);
        return;
      } catch (error) {
        // A renewal that was cut off has arrived after all.
        if (!hasStatus(error, 409)) throw error;
      }
    }
  }

  #isOurs({ spec }: Lease): boolean {
    return spec?.holderIdentity === this.#options.identity;
  }

  /** Whether it is held by a process that divides the objects differently, and so may serve some of ours. */
  #isOfOtherShardCount({ metadata, spec }: Lease): boolean {
    if (metadata.name === this.name) return false;
    return (
      Boolean(spec?.holderIdentity) && metadata.annotations?.[SHARDS_ANNOTATION] !== String(this.#options.shard.count)
    );
  }

  #isLive(lease: Lease): boolean {
    if (!lease.spec?.holderIdentity || this.#isOurs(lease)) return false;
    const unchangedFor =
      this.#client.rest.environment.clock.now() - (this.#firstSeenAt.get(formatVersion(lease)) ?? Infinity);
    return unchangedFor < (lease.spec.leaseDurationSeconds ?? 0) * 1000;
  }

  /** A predecessor's Lease of our name lacks the label, and is waited for like any other. */
  async #list(signal: AbortSignal): Promise<Lease[]> {
    const leases: Lease[] = await this.#client.list(buildLeaseQuery(this.#options.id, this.#options.namespace), signal);
    const unlabelled = leases.some(({ metadata }) => metadata.name === this.name)
      ? undefined
      : await this.#read(signal);
    if (unlabelled) leases.push(unlabelled);
    const own = leases.find(({ metadata }) => metadata.name === this.name);
    // The holder of a Lease that has been deleted acts until it finds that out.
    if (!own && this.#listed && this.#isLive(this.#listed)) leases.push(this.#listed);
    else this.#listed = own;
    const now = this.#client.rest.environment.clock.now();
    this.#firstSeenAt = new Map(
      leases.map(formatVersion).map((version) => [version, this.#firstSeenAt.get(version) ?? now]),
    );
    return leases;
  }

  #read(signal: AbortSignal): Promise<Lease | undefined> {
    return this.#client.get(Lease, { name: this.name, namespace: this.#options.namespace }, signal);
  }

  async #writeAsHolder(last: Lease | undefined, signal: AbortSignal): Promise<void> {
    const { id, namespace, shard, identity, controllers, leaseDuration } = this.#options;
    const now = this.#now();
    const metadata = {
      ...last?.metadata,
      name: this.name,
      namespace,
      labels: { ...last?.metadata.labels, [LEASE_LABEL]: id },
      annotations: {
        ...last?.metadata.annotations,
        [CONTROLLERS_ANNOTATION]: controllers.join(),
        [SHARDS_ANNOTATION]: String(shard.count),
      },
    };
    const term =
      last && this.#isOurs(last)
        ? last.spec
        : { acquireTime: now, leaseTransitions: (last?.spec?.leaseTransitions ?? -1) + 1 };
    const spec = {
      ...term,
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(leaseDuration / 1000),
      renewTime: now,
    };
    this.#held = undefined;
    this.#held = await this.#client.request(Lease, metadata, {
      method: last ? "PUT" : "POST",
      body: { metadata, spec },
      signal,
    });
  }

  async #clearHolder({ metadata, spec }: Lease, signal: AbortSignal): Promise<void> {
    const body = { metadata, spec: { ...spec, holderIdentity: undefined, renewTime: this.#now() } };
    await this.#client.request(Lease, metadata, { method: "PUT", body, signal });
  }

  /** A Lease's times must have six decimals. */
  #now(): string {
    return new Date(this.#client.rest.environment.wallTime()).toISOString().replace("Z", "000Z");
  }
}

function formatVersion({ metadata }: Lease): string {
  return `${metadata.uid} ${metadata.resourceVersion}`;
}
