import type { Client } from "../../../kube/client/client.ts";
import { type Kind, type KubeObject, toObjectName, type ObjectName } from "../../../resource/object.ts";
import { withParsedSpec } from "../../../runtime/dependents/cache-spec.ts";
import type { Name, Wait } from "../../cluster.ts";
import type { Harness } from "../harness.ts";
import { type RunningControllers, describeObjectState } from "./states.ts";
import { formatElapsed } from "../trace/format.ts";

type CallHost = RunningControllers & Pick<Harness, "server" | "clock" | "recorder" | "settle" | "waitFor">;

const HOUR = 3_600_000;

/** The query for a test's own writes. It makes a misspelt field an error. */
export const WRITE_QUERY = { fieldManager: "kubactor-test", fieldValidation: "Strict" } as const;

/** Runs the methods of `Cluster`: one at a time, each noted in the trace, and with the trace added to its errors. */
export class CallRunner {
  readonly #harness: CallHost;
  readonly #client: Client;
  #running: string | undefined;

  constructor(harness: CallHost) {
    this.#harness = harness;
    this.#client = harness.server.client;
  }

  /** Runs one call, and notes `text` in the trace. Throws if the previous call has not finished. */
  async run<T>(text: string | undefined, action: () => Promise<T>): Promise<T> {
    if (this.#running !== undefined) {
      throw new Error(
        `The previous call on the cluster has not finished${this.#running && ` (${this.#running})`}. Await each call before making the next.`,
      );
    }
    this.#running = text ?? "";
    if (text) this.#harness.recorder.note(">", text);
    try {
      return await action();
    } catch (error) {
      throw this.#harness.recorder.addTrace(error);
    } finally {
      this.#running = undefined;
    }
  }

  /** Runs a call that only reads, once the controllers have settled. */
  runRead<T>(read: () => Promise<T>): Promise<T> {
    return this.run(undefined, () => this.#harness.settle().then(read));
  }

  /** Runs a call about one object. */
  runOnObject<T>(
    verb: string,
    kind: Kind,
    name: Name,
    action: (place: ObjectName, who: string) => Promise<T>,
  ): Promise<T> {
    const who = this.#harness.recorder.describeObject(kind, toObjectName(name));
    return this.run(`${verb} ${who}`, async () => action(await this.resolveName(kind, name), who));
  }

  /**
   * Runs a call that writes one object. A watch that a fault has delayed stays behind, so it may miss several writes in
   * a row.
   */
  runWrite(verb: string, kind: Kind, name: Name, action: (place: ObjectName) => Promise<unknown>): Promise<void> {
    return this.runOnObject(verb, kind, name, async (place) => {
      await action(place);
      await this.#harness.settle(false);
    });
  }

  /** Advances the clock until `probe` has an answer. Otherwise throws `failure`, with the state of the object. */
  async waitFor<T>(
    probe: () => T | undefined | Promise<T | undefined>,
    { within = HOUR }: Wait,
    failure: string,
    kind?: Kind,
    place?: ObjectName,
  ): Promise<T> {
    const answer = await this.#harness.waitFor(this.toDeadline(within), probe);
    if (answer !== undefined) return answer;
    const state = kind && place ? ` ${describeObjectState(this.#harness, await this.getObject(kind, place))}` : "";
    throw new Error(`${failure} within ${formatElapsed(within)}.${state}`);
  }

  toDeadline(milliseconds: number): number {
    if (Number.isFinite(milliseconds) && milliseconds >= 0) return this.#harness.clock.now() + milliseconds;
    throw new Error(`The clock cannot be advanced by ${milliseconds}. Give a number of milliseconds, from 0 up.`);
  }

  async getObject<T extends KubeObject>(kind: Kind<T>, place: ObjectName): Promise<T | undefined> {
    const object = await this.#client.get(kind, place);
    return object && withParsedSpec(kind, object);
  }

  async resolveName(kind: Kind, given: Name): Promise<ObjectName> {
    const { name, namespace = this.#harness.server.namespace } = toObjectName(given);
    return { name, namespace: (await this.#client.locate(kind)).namespaced ? namespace : undefined };
  }
}
