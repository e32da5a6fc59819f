import type { AnyActorLogic } from "xstate";
import type { CommandOutcome } from "../../core/checkpoint.ts";
import { statusOf } from "../../core/observe.ts";
import type { Client } from "../../kube/client.ts";
import { hasStatus } from "../../kube/errors.ts";
import { withEncodedData } from "../../kube/secrets.ts";
import type { ListOptions } from "../../resource/kube.ts";
import { type Kind, type KubeObject, nameIn, type ObjectName } from "../../resource/object.ts";
import { readable } from "../../runtime/cache-spec.ts";
import { EVENT } from "../../runtime/recorder.ts";
import type { Cluster, Hold, Name, RecordedEvent, Replacement, Wait } from "../cluster.ts";
import type { Role } from "./casting.ts";
import type { Rig } from "./rig.ts";
import { standingOf, stateTest } from "./states.ts";
import { durationOf } from "./trace.ts";

const HOUR = 3_600_000;
const WRITE = { fieldManager: "kubactor-test", fieldValidation: "Strict" };

type Decided = { command?: { id?: string }; machine?: { lastCommand?: CommandOutcome } };

/** The verbs of a test, the same on either server. `Cluster` documents them. */
export class Verbs implements Cluster {
  readonly namespace: string;
  readonly #rig: Rig;
  readonly #client: Client;
  #running: string | undefined;

  constructor(rig: Rig) {
    this.#rig = rig;
    ({ namespace: this.namespace, client: this.#client } = rig.plan.ground);
  }

  /** Starts the first process. If that fails, nothing is left running. */
  async begin(): Promise<void> {
    const rig = this.#rig;
    try {
      await rig.start();
      await rig.settle();
      if (rig.process?.hasStarted) return;
      throw rig.journal.explain(
        new Error(
          "The controllers cannot start. If they watch a kind that others define, install it with the option crds.",
        ),
      );
    } catch (error) {
      await rig.stop();
      throw error;
    }
  }

  now(): number {
    return this.#rig.clock.now();
  }

  create(kind: Kind, draft: { metadata: ObjectName }): Promise<void> {
    return this.#write("create", kind, draft.metadata, async (place) => {
      const body = withEncodedData({
        ...draft,
        apiVersion: kind.apiVersion,
        kind: kind.kind,
        metadata: { ...draft.metadata, ...place },
      });
      await this.#client.request(kind, place, { method: "POST", query: WRITE, body });
    });
  }

  edit(kind: Kind, name: Name, patch: unknown): Promise<void> {
    const { status, ...rest } = patch as { status?: unknown };
    return this.#write(`edit the ${Object.keys(patch as object).join(" and ")} of`, kind, name, async (place) => {
      const request = { method: "PATCH", patch: "merge", query: WRITE } as const;
      if (Object.keys(rest).length > 0) await this.#client.request(kind, place, { ...request, body: rest });
      if (status !== undefined)
        await this.#client.request(kind, place, { ...request, subresource: "status", body: { status } });
    });
  }

  delete(kind: Kind, name: Name): Promise<void> {
    return this.#write("delete", kind, name, (place) =>
      this.#client.request(kind, place, { method: "DELETE", body: { propagationPolicy: "Background" } }),
    );
  }

  send(
    kind: Kind,
    name: Name,
    type: string,
    ...[data]: unknown[]
  ): Promise<Pick<CommandOutcome, "outcome" | "reason">> {
    const rig = this.#rig;
    return this.#about(`send ${type} to`, kind, name, async (place, who) => {
      const id = rig.environment.newId();
      const decided = async (): Promise<CommandOutcome | undefined> => {
        const object = await this.#client.get(kind, place);
        const { command, machine }: Decided = object ? statusOf(object) : {};
        const outcome = machine?.lastCommand?.id === id ? machine.lastCommand : rig.journal.outcomes.get(id);
        if (outcome || command) return outcome;
        if (!object) throw new Error(`${who} does not exist, so it cannot decide ${type}.`);
        // Also reached when the command was lost with the rest of the status, and a person would send it again.
        const { generation: ifGeneration, resourceVersion } = object.metadata;
        const body = [
          { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
          { op: "add", path: "/status", value: { ...statusOf(object), command: { id, type, data, ifGeneration } } },
        ];
        await this.#client
          .request(kind, place, { method: "PATCH", patch: "json", subresource: "status", query: WRITE, body })
          .catch((error: unknown) => (hasStatus(error, 409) ? undefined : Promise.reject(error)));
        await rig.settle();
        return decided();
      };
      const { outcome, reason } = await this.#await(decided, {}, `${who} has not decided ${type}`, kind, place);
      return reason === undefined ? { outcome } : { outcome, reason };
    });
  }

  advance(milliseconds: number): Promise<void> {
    return this.#verb(`advance ${durationOf(milliseconds)}`, async () => {
      await this.#rig.advance(this.#limitOf(milliseconds));
    });
  }

  until<T extends KubeObject>(
    kind: Kind<T>,
    name: Name,
    goal: string | ((object: T) => unknown),
    wait: Wait = {},
  ): Promise<T> {
    const wanted = typeof goal === "string" ? goal : String(goal).replace(/\s+/g, " ").slice(0, 120);
    return this.#about(`wait for ${wanted} in`, kind, name, (place, who) => {
      const test = typeof goal === "string" ? stateTest(this.#rig, kind, goal) : goal;
      const reached = async (): Promise<T | undefined> => {
        const object = await this.#read(kind, place);
        return object && test(object) ? object : undefined;
      };
      return this.#await(
        reached,
        wait,
        `${who} has not ${typeof goal === "string" ? "reached" : "passed"} ${wanted}`,
        kind,
        place,
      );
    });
  }

  untilGone(kind: Kind, name: Name, wait: Wait = {}): Promise<void> {
    return this.#about("wait for the end of", kind, name, async (place, who) => {
      const gone = async (): Promise<true | undefined> => !(await this.#read(kind, place)) || undefined;
      await this.#await(gone, wait, `${who} has not gone`, kind, place);
    });
  }

  get<T extends KubeObject>(kind: Kind<T>, name: Name): Promise<T | undefined> {
    return this.#look(async () => this.#read(kind, await this.#place(kind, name)));
  }

  list<T extends KubeObject>(kind: Kind<T>, { namespace = this.namespace, selector }: ListOptions = {}): Promise<T[]> {
    return this.#look(async () => {
      const objects = await this.#client.list({ kind, selector, namespace: namespace === "*" ? undefined : namespace });
      return objects.map((object) => readable(kind, object));
    });
  }

  events(kind: Kind, name: Name): Promise<RecordedEvent[]> {
    type Stored = KubeObject & RecordedEvent & { involvedObject: { kind: string; name: string } };
    return this.#look(async () => {
      const place = await this.#place(kind, name);
      const all = (await this.#client.list({ kind: EVENT, namespace: place.namespace ?? "default" })) as Stored[];
      return all
        .filter(({ involvedObject }) => involvedObject.kind === kind.kind && involvedObject.name === place.name)
        .sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion))
        .map(({ type, reason, message, count }) => ({ type, reason, message, count }));
    });
  }

  path(kind: Kind, name: Name): Promise<string[]> {
    return this.#look(async () => this.#rig.journal.pathOf(kind, await this.#place(kind, name)));
  }

  trace(): string {
    return this.#rig.journal.trace();
  }

  replace(kind: Kind, task: string | AnyActorLogic, run: unknown): void {
    this.#rig.casting.add({ kind, task, run: run as Replacement<KubeObject> }, this.#rig.controllers);
  }

  hold(kind: Kind, task: string | AnyActorLogic): Hold {
    const waiting = new Set<() => boolean>();
    let open: () => void;
    const role: Role = { kind, task, gate: { opened: new Promise((resolve) => (open = resolve)), waiting } };
    const name = `the task ${this.#rig.casting.add(role, this.#rig.controllers)}`;
    const answer = (verb: string, run?: Role["run"]): Promise<void> =>
      this.#verb(`${verb} ${name}`, () => {
        if (!role.gate) throw new Error(`The hold on ${name} has ended already. Hold or replace it again.`);
        Object.assign(role, { run, gate: undefined });
        open();
        return this.#rig.settle();
      });
    const isReached = (): true | undefined => [...waiting].some((isWaiting) => isWaiting()) || undefined;
    return {
      reached: (wait = {}) =>
        this.#verb(`wait for ${name}`, async () => {
          await this.#await(isReached, wait, `No ${kind.kind} has begun ${name}`);
        }),
      finish: (output) => answer("finish", () => output),
      fail: (error) => answer("fail", () => Promise.reject(error)),
      release: () => answer("release"),
    };
  }

  restart(meanwhile?: () => Promise<unknown>): Promise<void> {
    return this.#outage("restart", meanwhile);
  }

  crash(meanwhile?: () => Promise<unknown>): Promise<void> {
    return this.#outage("crash", meanwhile);
  }

  async play(scenario: (cluster: this) => Promise<unknown>): Promise<void> {
    try {
      await scenario(this);
      await this.#look(async () => {});
    } catch (error) {
      throw this.#rig.journal.explain(error);
    } finally {
      await this.stop();
    }
  }

  stop(): Promise<void> {
    return this.#rig.stop();
  }

  async #outage(how: "restart" | "crash", meanwhile?: () => Promise<unknown>): Promise<void> {
    await this.#verb(how, async () => {
      await this.#rig.settle();
      await this.#rig.halt(how);
    });
    await meanwhile?.();
    await this.#verb(undefined, async () => {
      await this.#rig.start();
      await this.#rig.settle();
    });
  }

  async #verb<T>(text: string | undefined, action: () => Promise<T>): Promise<T> {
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

  #look<T>(read: () => Promise<T>): Promise<T> {
    return this.#verb(undefined, () => this.#rig.settle().then(read));
  }

  #about<T>(verb: string, kind: Kind, name: Name, action: (place: ObjectName, who: string) => Promise<T>): Promise<T> {
    const who = this.#rig.journal.nameOf(kind, nameIn(name));
    return this.#verb(`${verb} ${who}`, async () => action(await this.#place(kind, name), who));
  }

  /** A watch that a fault has put behind stays so, and may miss several writes in a row. */
  #write(verb: string, kind: Kind, name: Name, action: (place: ObjectName) => Promise<unknown>): Promise<void> {
    return this.#about(verb, kind, name, async (place) => {
      await action(place);
      await this.#rig.settle(false);
    });
  }

  async #await<T>(
    probe: () => T | undefined | Promise<T | undefined>,
    { within = HOUR }: Wait,
    failure: string,
    kind?: Kind,
    place?: ObjectName,
  ): Promise<T> {
    const answer = await this.#rig.await(this.#limitOf(within), probe);
    if (answer !== undefined) return answer;
    const standing = kind && place ? ` ${standingOf(this.#rig, await this.#read(kind, place))}` : "";
    throw new Error(`${failure} within ${durationOf(within)}.${standing}`);
  }

  #limitOf(milliseconds: number): number {
    if (Number.isFinite(milliseconds) && milliseconds >= 0) return this.now() + milliseconds;
    throw new Error(`The clock cannot be advanced by ${milliseconds}. Give a number of milliseconds, from 0 up.`);
  }

  async #read<T extends KubeObject>(kind: Kind<T>, place: ObjectName): Promise<T | undefined> {
    const object = await this.#client.get(kind, place);
    return object && readable(kind, object);
  }

  async #place(kind: Kind, given: Name): Promise<ObjectName> {
    const { name, namespace = this.namespace } = nameIn(given);
    return { name, namespace: (await this.#client.locate(kind)).namespaced ? namespace : undefined };
  }
}
