import { messageOf } from "../../resource/errors.ts";
import { type Kind, type KubeObject, type ObjectName, sameKind, toObjectName } from "../../resource/object.ts";
import type { CommittedStep } from "../../runtime/context.ts";
import type { Name, Subject } from "../cluster.ts";
import type { CoverageCollector } from "../coverage.ts";
import { toControllerFactory } from "../harness/controller-factory.ts";
import type { Fault } from "../harness/faults.ts";
import { formatElapsed } from "../harness/trace/format.ts";
import type { LogRouter } from "../harness/trace/log-router.ts";
import { Simulator } from "../simulate.ts";
import { ActorView } from "./actor-view.ts";
import { isChild, mustBeRepaired } from "./children.ts";
import { contentOf, findController, type ObjectDraft } from "./examples.ts";
import { CheckFailure } from "./failure.ts";
import type { FuzzOptions } from "./options.ts";
import { OwnWork } from "./own-work.ts";

/** What all the lives of one call of `fuzz` share. */
export interface Campaign<TOutside = unknown> {
  subject: Subject<TOutside>;
  options: FuzzOptions<TOutside>;
  logs: LogRouter;
  coverage: CoverageCollector;
}

/** An object that the scenario has created. */
interface Created {
  kind: Kind;
  draft: ObjectDraft;
  isEdited: boolean;
}

/** The reasons of the Events by which the runtime reports that the author's code threw outside a step's transitions. */
const THROWN = ["StatusFailed", "StatusRefused", "UncaughtError"];

/**
 * One simulation of `fuzz`. It notes what the checks need to know of the scenario, whether that is made up or pasted,
 * and fails as soon as a step throws.
 */
export class Life extends Simulator {
  readonly options: FuzzOptions<unknown>;
  readonly outside: unknown;
  readonly ownWork: OwnWork;
  /** The faults that the scenario has asked for. */
  readonly faults: Fault[] = [];
  /** The scenario has spoilt a child that its controller need not put right, which may rightly leave it stuck. */
  isDamaged: boolean = false;
  /** The runs of tasks so far, in the order in which they began. Permits are left out. */
  readonly runs: { object: KubeObject; task: string }[] = [];
  readonly #created: Created[] = [];
  readonly #actors: Map<string, ActorView> = new Map();

  private constructor({ subject, options, logs, coverage }: Campaign, outside: unknown) {
    super(
      {
        createControllers: toControllerFactory(subject, outside, options),
        logs,
        onControllers: coverage.observe,
        passesYears: true,
      },
      options,
    );
    this.options = options;
    this.outside = outside;
    this.ownWork = new OwnWork(outside);
    this.harness.onStep = (committed) => this.#noteStep(committed);
    this.harness.onLog = (text) => this.#noteLog(text);
    this.server.changes.subscribe(({ type, object }) => {
      if (object.kind === "Event") return this.#noteEvent(object);
      this.ownWork.noteWrite(object);
      if (type === "DELETED") this.ownWork.end(object.metadata.uid);
    });
  }

  /** Starts a simulation, and runs `setUp` in it. */
  static async begin(campaign: Campaign): Promise<Life> {
    const life = new Life(campaign, campaign.options.outside?.());
    await life.start();
    try {
      await campaign.options.setUp?.(life, life.outside);
    } catch (error) {
      await life.stop();
      throw error;
    }
    // Each life has what `setUp` creates, so that is no part of a scenario.
    life.#created.length = 0;
    return life;
  }

  /** The objects that the scenario has created and that still exist, oldest first. */
  listCreated(): (Created & { object: KubeObject })[] {
    return this.#created.flatMap((created) => {
      const object = this.objects.get(created.kind, created.draft.metadata);
      return object ? { ...created, object: this.#findStored(object) } : [];
    });
  }

  /** Those of them that a controller serves, or has served. */
  listResources(): KubeObject[] {
    return this.listCreated()
      .map(({ object }) => object)
      .filter((object) => this.findActor(object) ?? findController(this.harness.controllers, object));
  }

  listChildren(): KubeObject[] {
    return this.server.objects().filter((object) => isChild(object, this.harness.controllers));
  }

  /** What would create the same objects anew, each with its last spec. */
  listLastDrafts(): { kind: Kind; draft: ObjectDraft }[] {
    return this.listCreated().map(({ kind, draft, isEdited, object }) => ({
      kind,
      draft: isEdited ? { metadata: draft.metadata, ...contentOf(object) } : draft,
    }));
  }

  findActor({ metadata }: KubeObject): ActorView | undefined {
    return this.#actors.get(metadata.uid);
  }

  describe(object: KubeObject): string {
    return this.harness.recorder.describeObject(object, object.metadata);
  }

  /**
   * Moves the clock until `isDone`, but by no more than `within` milliseconds and `timers` timers. Resolves to whether it
   * is done.
   */
  async wait(
    { within, timers }: { within: number; timers: number },
    isDone: () => boolean = () => false,
  ): Promise<boolean> {
    const { clock, recorder } = this.harness;
    await this.harness.settle();
    if (isDone()) return true;
    const start = clock.now();
    let end: number | undefined;
    recorder.note(">", () => `advance ${formatElapsed((end ?? clock.now()) - start)}`);
    let fired = 0;
    const result = await this.harness.advance(start + within, () => isDone() || (fired++ < timers ? undefined : false));
    end = clock.now();
    return result ?? false;
  }

  override async create(kind: Kind, draft: { metadata: ObjectName }): Promise<void> {
    await super.create(kind, draft);
    const earlier = this.#findCreated(kind, draft.metadata);
    if (earlier) this.#created.splice(this.#created.indexOf(earlier), 1);
    this.#created.push({ kind, draft: draft as ObjectDraft, isEdited: false });
  }

  override edit(kind: Kind, name: Name, patch: unknown): Promise<void> {
    const created = this.#findCreated(kind, name);
    if (created) created.isEdited ||= Object.keys(contentOf(patch as object)).length > 0;
    else this.#noteTampering(kind, name);
    return super.edit(kind, name, patch);
  }

  override delete(kind: Kind, name: Name): Promise<void> {
    if (!this.#findCreated(kind, name)) this.#noteTampering(kind, name);
    return super.delete(kind, name);
  }

  override inject(fault: Fault): void {
    super.inject(fault);
    this.faults.push(fault);
  }

  #findCreated(kind: Kind, given: Name): Created | undefined {
    const { name, namespace = this.namespace } = toObjectName(given);
    return this.#created.find(
      ({ kind: other, draft: { metadata } }) =>
        sameKind(kind, other) && metadata.name === name && (metadata.namespace ?? this.namespace) === namespace,
    );
  }

  /** The object as it is stored, without what parsing adds to its spec. */
  #findStored(object: KubeObject): KubeObject {
    return this.server.objects(object).find(({ metadata }) => metadata.uid === object.metadata.uid) ?? object;
  }

  #noteTampering(kind: Kind, name: Name): void {
    const child = this.objects.get(kind, name);
    if (!child || mustBeRepaired(child, this.harness.controllers)) return;
    this.isDamaged = true;
    this.ownWork.exempt(child);
  }

  #noteStep(committed: CommittedStep): void {
    const { object, step } = committed;
    const { stall } = step;
    if (stall?.reason === "MachineError" || stall?.reason === "InvalidContext") {
      const message = `A step of ${this.describe(object)} throws. ${stall.message}`;
      const cause = stall.cause ?? stall;
      return this.harness.fail(new CheckFailure(message, `${object.kind} throws ${messageOf(cause)}`, { cause }));
    }
    if (!step.progress.checkpoint) return;
    const actor = new ActorView(committed, step.progress.checkpoint);
    const before = this.findActor(object);
    for (const { task, record } of actor.unfinishedRuns) {
      const isNew = !record.permit && !before?.unfinishedRuns.some((run) => run.record.runId === record.runId);
      if (isNew) this.runs.push({ object, task: task.id });
    }
    this.ownWork.noteStep(object.metadata.uid, before, actor, this.now());
    this.#actors.set(object.metadata.uid, actor);
  }

  /** The runtime only logs what an action throws. */
  #noteLog(text: string): void {
    const [failure] = /(?<=^[^:]*: )The action .* failed: .*/.exec(text) ?? [];
    if (failure) this.harness.fail(new CheckFailure(`A step throws. ${failure}`, failure));
  }

  #noteEvent(event: KubeObject): void {
    const { reason, message, involvedObject } = event as KubeObject & {
      reason: string;
      message: string;
      involvedObject: ObjectName & { kind: string };
    };
    if (!THROWN.includes(reason)) return;
    const who = this.harness.recorder.describeObject(involvedObject, involvedObject);
    this.harness.fail(new CheckFailure(`${who} stalls with ${reason}. ${message}`, `${involvedObject.kind} ${reason}`));
  }
}
