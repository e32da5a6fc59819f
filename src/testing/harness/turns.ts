import type { Client } from "../../kube/client/client.ts";
import { type Kind, type KubeObject, toObjectName, type ObjectName } from "../../resource/object.ts";
import { withParsedSpec } from "../../runtime/dependents/cache-spec.ts";
import type { Name, Wait } from "../cluster.ts";
import type { Harness } from "./harness.ts";
import { standingOf } from "./states.ts";
import { durationOf } from "./trace.ts";

const HOUR = 3_600_000;

/** The query of a test's own writes. A misspelt field is an error. */
export const WRITE = { fieldManager: "kubactor-test", fieldValidation: "Strict" } as const;

/** What all verbs are made of. */
export class Turns {
  readonly #rig: Harness;
  readonly #client: Client;
  #running: string | undefined;

  constructor(rig: Harness) {
    this.#rig = rig;
    this.#client = rig.plan.ground.client;
  }

  /** Runs one verb at a time, notes it in the trace, and adds the trace to what it throws. */
  async verb<T>(text: string | undefined, action: () => Promise<T>): Promise<T> {
    if (this.#running !== undefined) {
      throw new Error(
        `The last verb has not ended${this.#running && ` (${this.#running})`}. Await each before the next.`,
      );
    }
    this.#running = text ?? "";
    if (text) this.#rig.journal.note(">", text);
    try {
      return await action();
    } catch (error) {
      throw this.#rig.journal.explain(error);
    } finally {
      this.#running = undefined;
    }
  }

  /** A verb that only reads, once all has settled. */
  look<T>(read: () => Promise<T>): Promise<T> {
    return this.verb(undefined, () => this.#rig.settle().then(read));
  }

  /** A verb about one object. */
  about<T>(verb: string, kind: Kind, name: Name, action: (place: ObjectName, who: string) => Promise<T>): Promise<T> {
    const who = this.#rig.journal.nameOf(kind, toObjectName(name));
    return this.verb(`${verb} ${who}`, async () => action(await this.place(kind, name), who));
  }

  /** A watch that a fault has put behind stays so, and may miss several writes in a row. */
  write(verb: string, kind: Kind, name: Name, action: (place: ObjectName) => Promise<unknown>): Promise<void> {
    return this.about(verb, kind, name, async (place) => {
      await action(place);
      await this.#rig.settle(false);
    });
  }

  /** Advances until `probe` has an answer, or else fails with how the object stands. */
  async await<T>(
    probe: () => T | undefined | Promise<T | undefined>,
    { within = HOUR }: Wait,
    failure: string,
    kind?: Kind,
    place?: ObjectName,
  ): Promise<T> {
    const answer = await this.#rig.await(this.limitOf(within), probe);
    if (answer !== undefined) return answer;
    const standing = kind && place ? ` ${standingOf(this.#rig, await this.read(kind, place))}` : "";
    throw new Error(`${failure} within ${durationOf(within)}.${standing}`);
  }

  limitOf(milliseconds: number): number {
    if (Number.isFinite(milliseconds) && milliseconds >= 0) return this.#rig.clock.now() + milliseconds;
    throw new Error(`The clock cannot be advanced by ${milliseconds}. Give a number of milliseconds, from 0 up.`);
  }

  async read<T extends KubeObject>(kind: Kind<T>, place: ObjectName): Promise<T | undefined> {
    const object = await this.#client.get(kind, place);
    return object && withParsedSpec(kind, object);
  }

  async place(kind: Kind, given: Name): Promise<ObjectName> {
    const { name, namespace = this.#rig.plan.ground.namespace } = toObjectName(given);
    return { name, namespace: (await this.#client.locate(kind)).namespaced ? namespace : undefined };
  }
}
