import type { Subscription } from "rxjs";
import { type Problem, WRITE_CONFLICT } from "../../core/status/status.ts";
import { hashBody } from "../../kube/apply/applied.ts";
import { findDisplacedManager, toFieldManager } from "../../kube/apply/managed-fields.ts";
import type { RewriteObserver } from "../../kube/apply/object-writer.ts";
import { after, backoff } from "../../kube/time.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName } from "../../resource/object.ts";
import type { ControllerContext } from "../controller-context.ts";

/** This many repeats of one write are ordinary repairs. More are a conflict, if each follows the last within `REPEAT_WINDOW`. */
const FREE_REPEATS = 5;
const REPEAT_WINDOW = 60_000;
/** The first and the longest wait before the next repeat. */
const DELAYS = [1000, 60_000] as const;
/** A conflict shows for this long after its last wait, and is taken up where it was if it returns within `REMEMBERED_FOR`. */
const SHOWN_FOR = 120_000;
const REMEMBERED_FOR = 300_000;

type ConflictsContext = Pick<
  ControllerContext,
  "controller" | "client" | "environment" | "repeats" | "metrics" | "recorder" | "stopped"
>;

type ConflictTarget = "checkpoint" | "status" | "child";

interface ConflictHost {
  object(): KubeObject;
  wake(): void;
}

/**
 * Notices that someone keeps undoing one actor's writes: of its checkpoint, of its status or of a child.
 * The actor then shows the `problem`, and waits longer and longer before it writes again.
 */
export class WriteConflicts implements RewriteObserver {
  problem: Problem | undefined;
  /** Set during a backoff, in which no task starts. Unless the conflict is over a child, the actor takes no step either. */
  backingOffFrom: ConflictTarget | undefined;
  readonly #context: ConflictsContext;
  readonly #host: ConflictHost;
  #timer: Subscription | undefined;

  constructor(context: ConflictsContext, host: ConflictHost) {
    this.#context = context;
    this.#host = host;
  }

  /** Someone else has replaced the checkpoint. Returns whether that has become a conflict. */
  checkpointReplaced(manager: string | undefined): boolean {
    const isSameController = manager === toFieldManager(this.#context.controller.name);
    const message = isSameController
      ? `Another process of this controller (field manager ${manager}) keeps replacing the checkpoint. Stop one of them, or run all with --leader-elect.`
      : `${nameManager(manager)} keeps replacing the checkpoint. Let only one controller serve this object, and run its replicas with --leader-elect.`;
    return this.#countRepeat("checkpoint", this.#toKey("checkpoint"), "", message);
  }

  /** Makes a write that puts back status fields which someone else has changed. */
  restoreStatus(object: KubeObject, write: () => Promise<KubeObject>): Promise<KubeObject> {
    const { resource } = this.#context.controller;
    return this.#observe("status", { kind: resource, name: object.metadata, previous: object }, "", write);
  }

  rewrite(...[subject, content, write]: Parameters<RewriteObserver["rewrite"]>): Promise<KubeObject> {
    return this.#observe("child", subject, hashBody(content), write);
  }

  deleted(kind: Kind, name: ObjectName): void {
    this.#context.repeats.forget(this.#toKey(`${kind.kind} ${keyOf(name)}`));
  }

  /** A change of the resource is not kept waiting behind the repair of a child. */
  resourceChanged(): void {
    if (this.backingOffFrom === "child") this.backingOffFrom = undefined;
  }

  stop(): void {
    this.#timer?.unsubscribe();
  }

  async #observe(
    target: "status" | "child",
    { kind, name, previous }: Parameters<RewriteObserver["rewrite"]>[0],
    content: string,
    write: () => Promise<KubeObject>,
  ): Promise<KubeObject> {
    const { controller, repeats, client, stopped } = this.#context;
    const what = target === "status" ? "the status" : `${kind.kind} ${keyOf(name)}`;
    const key = this.#toKey(what);
    // The caches drop other managers' fields, so the object is read from the server when the other manager has to be named.
    const isDue = previous !== undefined && repeats.count(key, content) >= FREE_REPEATS;
    const before = isDue ? await client.uncached.get(kind, name, stopped).catch(() => undefined) : undefined;
    const written = await write();
    if (written.metadata.resourceVersion === previous?.metadata.resourceVersion) return written;
    const own = toFieldManager(controller.name);
    const manager = findDisplacedManager(before?.metadata.managedFields, written.metadata.managedFields, own);
    const message = `${nameManager(manager)} keeps ${previous ? "changing" : "deleting"} ${what}, so the controller puts it back less and less often. Leave it to one of the two.`;
    this.#countRepeat(target, key, content, message);
    return written;
  }

  #countRepeat(target: ConflictTarget, key: string, content: string, message: string): boolean {
    const { controller, repeats, environment, metrics, recorder, stopped } = this.#context;
    const excess = repeats.count(key, content) + 1 - FREE_REPEATS;
    repeats.add(key, content, excess > 0 ? REMEMBERED_FOR : REPEAT_WINDOW);
    if (excess <= 0 || stopped.aborted) return false;

    this.problem = { reason: WRITE_CONFLICT, message };
    this.backingOffFrom = target;
    metrics?.writeConflicts.inc({ controller: controller.name, target });
    // The other writer may keep this out of status, so the Event does not wait for that.
    recorder.record(controller.name, this.#host.object(), { type: "Warning", ...this.problem });
    this.#timer?.unsubscribe();
    this.#timer = after(environment.clock, backoff(excess, DELAYS, environment.random), () => {
      this.backingOffFrom = undefined;
      this.#timer = after(environment.clock, SHOWN_FOR, () => {
        this.problem = undefined;
        this.#host.wake();
      });
      this.#host.wake();
    });
    return true;
  }

  #toKey(what: string): string {
    return `${this.#host.object().metadata.uid} ${what}`;
  }
}

function nameManager(manager: string | undefined): string {
  return manager ? `The field manager ${manager}` : "Another writer";
}
