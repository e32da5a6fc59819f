import type { AnyActorLogic } from "xstate";
import type { CommandOutcome } from "../../core/checkpoint/checkpoint.ts";
import type { Client } from "../../kube/client/client.ts";
import { withEncodedData } from "../../kube/apply/secrets.ts";
import type { ListOptions } from "../../resource/kube.ts";
import { type Kind, type KubeObject, type ObjectName } from "../../resource/object.ts";
import { withParsedSpec } from "../../runtime/dependents/cache-spec.ts";
import { EVENT } from "../../runtime/observability/event-recorder.ts";
import type { Cluster, Hold, Name, RecordedEvent, Replacement, Wait } from "../cluster.ts";
import { commandProbe } from "./command.ts";
import { holdOf } from "./hold.ts";
import type { Harness } from "./harness.ts";
import { stateTest } from "./states.ts";
import { durationOf } from "./trace.ts";
import { Turns, WRITE } from "./turns.ts";

/** The verbs of a test, the same on either server. `Cluster` documents them. */
export class Verbs implements Cluster {
  readonly namespace: string;
  readonly #rig: Harness;
  readonly #client: Client;
  readonly #turns: Turns;

  constructor(rig: Harness) {
    this.#rig = rig;
    this.#turns = new Turns(rig);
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
    return this.#rig.environment.wallTime();
  }

  create(kind: Kind, draft: { metadata: ObjectName }): Promise<void> {
    return this.#turns.write("create", kind, draft.metadata, async (place) => {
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
    return this.#turns.write(`edit the ${Object.keys(patch as object).join(" and ")} of`, kind, name, async (place) => {
      const request = { method: "PATCH", patch: "merge", query: WRITE } as const;
      if (Object.keys(rest).length > 0) await this.#client.request(kind, place, { ...request, body: rest });
      if (status !== undefined) {
        await this.#client.request(kind, place, { ...request, subresource: "status", body: { status } });
      }
    });
  }

  delete(kind: Kind, name: Name): Promise<void> {
    return this.#turns.write("delete", kind, name, (place) =>
      this.#client.request(kind, place, { method: "DELETE", body: { propagationPolicy: "Background" } }),
    );
  }

  send(
    kind: Kind,
    name: Name,
    type: string,
    ...[data]: unknown[]
  ): Promise<Pick<CommandOutcome, "outcome" | "reason">> {
    return this.#turns.about(`send ${type} to`, kind, name, async (place, who) => {
      const decided = commandProbe(this.#rig, kind, place, { type, data });
      const { outcome, reason } = await this.#turns.await(decided, {}, `${who} has not decided ${type}`, kind, place);
      return reason === undefined ? { outcome } : { outcome, reason };
    });
  }

  advance(milliseconds: number): Promise<void> {
    return this.#turns.verb(`advance ${durationOf(milliseconds)}`, async () => {
      await this.#rig.advance(this.#turns.limitOf(milliseconds));
    });
  }

  until<T extends KubeObject>(
    kind: Kind<T>,
    name: Name,
    goal: string | ((object: T) => unknown),
    wait: Wait = {},
  ): Promise<T> {
    const wanted = typeof goal === "string" ? goal : String(goal).replace(/\s+/g, " ").slice(0, 120);
    return this.#turns.about(`wait for ${wanted} in`, kind, name, (place, who) => {
      const test = typeof goal === "string" ? stateTest(this.#rig, kind, goal) : goal;
      const reached = async (): Promise<T | undefined> => {
        const object = await this.#turns.read(kind, place);
        return object && test(object) ? object : undefined;
      };
      return this.#turns.await(
        reached,
        wait,
        `${who} has not ${typeof goal === "string" ? "reached" : "passed"} ${wanted}`,
        kind,
        place,
      );
    });
  }

  untilGone(kind: Kind, name: Name, wait: Wait = {}): Promise<void> {
    return this.#turns.about("wait for the end of", kind, name, async (place, who) => {
      const gone = async (): Promise<true | undefined> => !(await this.#turns.read(kind, place)) || undefined;
      await this.#turns.await(gone, wait, `${who} has not gone`, kind, place);
    });
  }

  get<T extends KubeObject>(kind: Kind<T>, name: Name): Promise<T | undefined> {
    return this.#turns.look(async () => this.#turns.read(kind, await this.#turns.place(kind, name)));
  }

  list<T extends KubeObject>(kind: Kind<T>, { namespace = this.namespace, selector }: ListOptions = {}): Promise<T[]> {
    return this.#turns.look(async () => {
      const objects = await this.#client.list({ kind, selector, namespace: namespace === "*" ? undefined : namespace });
      return objects.map((object) => withParsedSpec(kind, object));
    });
  }

  events(kind: Kind, name: Name): Promise<RecordedEvent[]> {
    type Stored = KubeObject & RecordedEvent & { involvedObject: { kind: string; name: string } };
    return this.#turns.look(async () => {
      const place = await this.#turns.place(kind, name);
      const all = (await this.#client.list({ kind: EVENT, namespace: place.namespace ?? "default" })) as Stored[];
      return all
        .filter(({ involvedObject }) => involvedObject.kind === kind.kind && involvedObject.name === place.name)
        .sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion))
        .map(({ type, reason, message, count }) => ({ type, reason, message, count }));
    });
  }

  path(kind: Kind, name: Name): Promise<string[]> {
    return this.#turns.look(async () => this.#rig.journal.pathOf(kind, await this.#turns.place(kind, name)));
  }

  trace(): string {
    return this.#rig.journal.trace();
  }

  replace(kind: Kind, task: string | AnyActorLogic, run: unknown): void {
    this.#rig.casting.add({ kind, task, run: run as Replacement<KubeObject> }, this.#rig.controllers);
  }

  hold(kind: Kind, task: string | AnyActorLogic): Hold {
    return holdOf(this.#rig, this.#turns, kind, task);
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
      await this.#turns.look(async () => {});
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
    await this.#turns.verb(how, async () => {
      await this.#rig.settle();
      await this.#rig.halt(how);
    });
    await meanwhile?.();
    await this.#turns.verb(undefined, async () => {
      await this.#rig.start();
      await this.#rig.settle();
    });
  }
}
