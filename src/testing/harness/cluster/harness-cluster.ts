import type { AnyActorLogic } from "xstate";
import type { CommandOutcome } from "../../../core/checkpoint/checkpoint.ts";
import type { Client } from "../../../kube/client/client.ts";
import { withEncodedData } from "../../../kube/apply/secrets.ts";
import type { ListOptions } from "../../../resource/kube.ts";
import { type Kind, type KubeObject, type ObjectName } from "../../../resource/object.ts";
import { withParsedSpec } from "../../../runtime/dependents/cache-spec.ts";
import { EVENT } from "../../../runtime/observability/event-recorder.ts";
import type { Cluster, Hold, Name, RecordedEvent, Replacement, Wait } from "../../cluster.ts";
import { createCommandProbe } from "./command.ts";
import { holdTask } from "./hold.ts";
import type { Harness } from "../harness.ts";
import { createStateMatcher } from "./states.ts";
import { formatElapsed } from "../trace/format.ts";
import { CallRunner, WRITE_QUERY } from "./call-runner.ts";

/**
 * The implementation of `Cluster`, for both the in-memory server and a real one. That interface documents the methods.
 */
export class HarnessCluster implements Cluster {
  readonly namespace: string;
  readonly #harness: Harness;
  readonly #client: Client;
  readonly #calls: CallRunner;

  constructor(harness: Harness) {
    this.#harness = harness;
    this.#calls = new CallRunner(harness);
    ({ namespace: this.namespace, client: this.#client } = harness.server);
  }

  /** Starts the first process. If that fails, nothing is left running. */
  async start(): Promise<void> {
    const harness = this.#harness;
    try {
      await harness.startProcess();
      await harness.settle();
      if (harness.process?.hasStarted) return;
      throw harness.recorder.addTrace(
        new Error(
          "The controllers cannot start. If they watch a kind that others define, install it with the option crds.",
        ),
      );
    } catch (error) {
      await harness.stop();
      throw error;
    }
  }

  now(): number {
    return this.#harness.environment.wallTime();
  }

  create(kind: Kind, draft: { metadata: ObjectName }): Promise<void> {
    return this.#calls.runWrite("create", kind, draft.metadata, async (place) => {
      const body = withEncodedData({
        ...draft,
        apiVersion: kind.apiVersion,
        kind: kind.kind,
        metadata: { ...draft.metadata, ...place },
      });
      await this.#client.request(kind, place, { method: "POST", query: WRITE_QUERY, body });
    });
  }

  edit(kind: Kind, name: Name, patch: unknown): Promise<void> {
    const { status, ...rest } = patch as { status?: unknown };
    return this.#calls.runWrite(
      `edit the ${Object.keys(patch as object).join(" and ")} of`,
      kind,
      name,
      async (place) => {
        const request = { method: "PATCH", patch: "merge", query: WRITE_QUERY } as const;
        if (Object.keys(rest).length > 0) await this.#client.request(kind, place, { ...request, body: rest });
        if (status !== undefined) {
          await this.#client.request(kind, place, { ...request, subresource: "status", body: { status } });
        }
      },
    );
  }

  delete(kind: Kind, name: Name): Promise<void> {
    return this.#calls.runWrite("delete", kind, name, (place) =>
      this.#client.request(kind, place, { method: "DELETE", body: { propagationPolicy: "Background" } }),
    );
  }

  send(
    kind: Kind,
    name: Name,
    type: string,
    ...[data]: unknown[]
  ): Promise<Pick<CommandOutcome, "outcome" | "reason">> {
    return this.#calls.runOnObject(`send ${type} to`, kind, name, async (place, who) => {
      const decided = createCommandProbe(this.#harness, kind, place, { type, data });
      const { outcome, reason } = await this.#calls.waitFor(decided, {}, `${who} has not decided ${type}`, kind, place);
      return reason === undefined ? { outcome } : { outcome, reason };
    });
  }

  advance(milliseconds: number): Promise<void> {
    return this.#calls.run(`advance ${formatElapsed(milliseconds)}`, async () => {
      await this.#harness.advance(this.#calls.toDeadline(milliseconds));
    });
  }

  until<T extends KubeObject>(
    kind: Kind<T>,
    name: Name,
    goal: string | ((object: T) => unknown),
    wait: Wait = {},
  ): Promise<T> {
    const wanted = typeof goal === "string" ? goal : String(goal).replace(/\s+/g, " ").slice(0, 120);
    return this.#calls.runOnObject(`wait for ${wanted} in`, kind, name, (place, who) => {
      const test = typeof goal === "string" ? createStateMatcher(this.#harness, kind, goal) : goal;
      const reached = async (): Promise<T | undefined> => {
        const object = await this.#calls.getObject(kind, place);
        return object && test(object) ? object : undefined;
      };
      return this.#calls.waitFor(
        reached,
        wait,
        `${who} has not ${typeof goal === "string" ? "reached" : "passed"} ${wanted}`,
        kind,
        place,
      );
    });
  }

  untilGone(kind: Kind, name: Name, wait: Wait = {}): Promise<void> {
    return this.#calls.runOnObject("wait for the end of", kind, name, async (place, who) => {
      const gone = async (): Promise<true | undefined> => !(await this.#calls.getObject(kind, place)) || undefined;
      await this.#calls.waitFor(gone, wait, `${who} has not gone`, kind, place);
    });
  }

  get<T extends KubeObject>(kind: Kind<T>, name: Name): Promise<T | undefined> {
    return this.#calls.runRead(async () => this.#calls.getObject(kind, await this.#calls.resolveName(kind, name)));
  }

  list<T extends KubeObject>(kind: Kind<T>, { namespace = this.namespace, selector }: ListOptions = {}): Promise<T[]> {
    return this.#calls.runRead(async () => {
      const objects = await this.#client.list({ kind, selector, namespace: namespace === "*" ? undefined : namespace });
      return objects.map((object) => withParsedSpec(kind, object));
    });
  }

  events(kind: Kind, name: Name): Promise<RecordedEvent[]> {
    type Stored = KubeObject & RecordedEvent & { involvedObject: { kind: string; name: string } };
    return this.#calls.runRead(async () => {
      const place = await this.#calls.resolveName(kind, name);
      const all = (await this.#client.list({ kind: EVENT, namespace: place.namespace ?? "default" })) as Stored[];
      return all
        .filter(({ involvedObject }) => involvedObject.kind === kind.kind && involvedObject.name === place.name)
        .sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion))
        .map(({ type, reason, message, count }) => ({ type, reason, message, count }));
    });
  }

  path(kind: Kind, name: Name): Promise<string[]> {
    return this.#calls.runRead(async () =>
      this.#harness.recorder.listEnteredStates(kind, await this.#calls.resolveName(kind, name)),
    );
  }

  trace(): string {
    return this.#harness.recorder.trace();
  }

  replace(kind: Kind, task: string | AnyActorLogic, run: unknown): void {
    this.#harness.mocks.add({ kind, task, run: run as Replacement<KubeObject> }, this.#harness.controllers);
  }

  hold(kind: Kind, task: string | AnyActorLogic): Hold {
    return holdTask(this.#harness, this.#calls, kind, task);
  }

  restart(meanwhile?: () => Promise<unknown>): Promise<void> {
    return this.#stopAndStart("restart", meanwhile);
  }

  crash(meanwhile?: () => Promise<unknown>): Promise<void> {
    return this.#stopAndStart("crash", meanwhile);
  }

  async play(scenario: (cluster: this) => Promise<unknown>): Promise<void> {
    try {
      await scenario(this);
      await this.#calls.runRead(async () => {});
    } catch (error) {
      throw this.#harness.recorder.addTrace(error);
    } finally {
      await this.stop();
    }
  }

  stop(): Promise<void> {
    return this.#harness.stop();
  }

  async #stopAndStart(how: "restart" | "crash", meanwhile?: () => Promise<unknown>): Promise<void> {
    await this.#calls.run(how, async () => {
      await this.#harness.settle();
      await this.#harness.stopProcess(how);
    });
    await meanwhile?.();
    await this.#calls.run(undefined, async () => {
      await this.#harness.startProcess();
      await this.#harness.settle();
    });
  }
}
