import { filter, firstValueFrom, lastValueFrom, type Observable, share, take, tap } from "rxjs";
import { statusOf } from "../../src/core/step/observe.ts";
import type { Kind, KubeObject } from "../../src/resource/object.ts";
import { type Cluster, inParallel, seconds } from "../harness.ts";
import { showProgress } from "../progress.ts";

export const PASSWORD: Kind = { apiVersion: "secretgen.k14s.io/v1alpha1", kind: "Password" };

export function hasSucceeded({ friendlyDescription }: Record<string, unknown>): boolean {
  return friendlyDescription === "Reconcile succeeded";
}

/** Passwords that wait for a controller, and one watch that tells when each has first succeeded. */
export class Passwords {
  readonly #cluster: Cluster;
  readonly #size: number;
  readonly #successes: Observable<KubeObject>;
  #added: number = 0;

  private constructor(cluster: Cluster, size: number, successes: Observable<KubeObject>) {
    this.#cluster = cluster;
    this.#size = size;
    this.#successes = successes;
  }

  static async create(cluster: Cluster, size: number): Promise<Passwords> {
    await cluster.install("secretgen");
    await inParallel(size, async (index) => {
      await cluster.create(PASSWORD, `password-${index}`);
      showProgress("created", index + 1, size);
    });
    const successes = (await cluster.passing({ kind: PASSWORD }, (object) => hasSucceeded(statusOf(object)))).pipe(
      share(),
    );
    cluster.onStop.add(successes.subscribe());
    return new Passwords(cluster, size, successes);
  }

  /** Resolves, once all have succeeded, to the seconds from now at which each did. */
  async served(): Promise<number[]> {
    const began = performance.now();
    const times: number[] = [];
    const note = (): void => showProgress("served", times.push((performance.now() - began) / 1000), this.#size);
    await lastValueFrom(this.#successes.pipe(take(this.#size), tap(note)));
    return times;
  }

  /** Makes one more, and gives the milliseconds from the request to its status being seen. */
  async add(onCreated?: (password: KubeObject) => void): Promise<number> {
    const name = `added-${this.#added++}`;
    const seen = firstValueFrom(this.#successes.pipe(filter(({ metadata }) => metadata.name === name)));
    return 1000 * (await seconds(() => Promise.all([this.#cluster.create(PASSWORD, name).then(onCreated), seen])));
  }

  writes(): Promise<number> {
    return this.#cluster.writes("passwords", "secrets");
  }
}
