import type { Task } from "../../../src/core/chart/chart.ts";
import type { Checkpoint, HistoryEntry, TaskRecord } from "../../../src/core/checkpoint/checkpoint.ts";
import { listRuns, qualify } from "../../../src/core/checkpoint/machine-tree.ts";
import { type CompiledController, type Controller, getCompiled, isClusterOnly } from "../../../src/core/controller.ts";
import { observe } from "../../../src/core/step/observe.ts";
import type { Client } from "../../../src/kube/client/client.ts";
import { explainError } from "../../../src/kube/errors.ts";
import type { Manifest } from "../../../src/resource/crd/admission-policy.ts";
import { CRD, type Crd } from "../../../src/resource/crd/crd.ts";
import { type Kind, type KubeObject, sameKind } from "../../../src/resource/object.ts";
import type { Work } from "../../../src/resource/task.ts";
import type { CommittedStep } from "../../../src/runtime/context.ts";
import type { ManualControl } from "../../../src/testing/harness/controller-process.ts";
import type { Harness } from "../../../src/testing/harness/harness.ts";
import { LogRouter } from "../../../src/testing/harness/trace/log-router.ts";
import type { MemoryServer } from "../../../src/testing/memory-server/server.ts";
import { ManualPods, type Workload } from "../../../src/testing/node/manual-pods.ts";
import { Simulator } from "../../../src/testing/simulate.ts";
import type { ObjectRef } from "../../protocol/simulation.ts";
import { listCompanions } from "./examples.ts";
import { type ManualAttempt, ManualTasks } from "./manual-tasks.ts";
import { putObject, toRef } from "./object-writes.ts";
import { installMissingKinds } from "./stand-in-crds.ts";

/** What every simulation is made from. */
export interface SimulationSource {
  /** Is called for each simulated process, so that none inherits what another has kept in memory. */
  createControllers(this: void): Promise<Controller[]>;
  /** The objects that the cluster begins with, and the CRDs of kinds that no controller defines. */
  manifests: readonly Manifest[];
}

/** A run that a person has to answer, now or at its next retry. */
export interface ManualRun {
  id: string;
  attempt: ManualAttempt;
}

/** The API server has refused to create the object that is to be walked through. */
export class FirstObjectRefused extends Error {}

/** How many real milliseconds a task may work, as when it makes a key. */
const PATIENCE = 60_000;
const MOST_TRANSITIONS = 500;

/**
 * The real runtime on the API server in memory, with one object that a person walks through. Only work that is declared
 * `clusterOnly` runs. All other work, and every Pod, waits for an answer.
 */
export class SimulatedCluster implements ManualControl {
  readonly controller: CompiledController;
  readonly harness: Harness;
  readonly server: MemoryServer;
  readonly client: Client;
  readonly pods: ManualPods = new ManualPods();
  /** The transitions of the object's machine, whether or not they were stored. */
  readonly timeline: HistoryEntry[] = [];
  readonly examples: ObjectRef[] = [];
  readonly refusedExamples: string[] = [];
  /** How many steps all machines have taken. */
  stepCount: number = 0;
  readonly #simulator: Simulator;
  readonly #manifests: readonly Manifest[];
  readonly #tasks: ManualTasks = new ManualTasks();
  /** The last step of each machine, by its controller's name and its object's UID. */
  readonly #lastSteps: Map<string, CommittedStep> = new Map();
  #object: KubeObject | undefined;
  #isGone: boolean = false;
  #isHolding: boolean = false;

  constructor({ createControllers, manifests }: SimulationSource, controller: CompiledController) {
    const createAndInstall = async (): Promise<Controller[]> => {
      const controllers = await createControllers();
      installMissingKinds(this.server, controllers.map(getCompiled));
      return controllers;
    };
    this.controller = controller;
    this.#manifests = manifests;
    this.#simulator = new Simulator(
      { createControllers: createAndInstall, logs: new LogRouter(), manual: this, pods: this.pods },
      { workloads: true, patience: PATIENCE },
    );
    ({ harness: this.harness, server: this.server } = this.#simulator);
    this.client = this.harness.server.client;
  }

  /** The object as it is stored, or as it last was. */
  get object(): KubeObject {
    if (!this.#object) throw new Error("The simulation has not begun");
    return this.#object;
  }

  get isGone(): boolean {
    return this.#isGone;
  }

  get isHolding(): boolean {
    return this.#isHolding;
  }

  /** The checkpoint in the controller's memory, which may be ahead of the stored one. */
  get checkpoint(): Checkpoint | undefined {
    return this.#lastSteps.get(toStepKey(this.controller, this.object))?.step.progress.checkpoint;
  }

  /**
   * Starts the controllers, and creates `first` and its companions. Those of other kinds come before it, since it
   * may need them. Those of its own kind come after it, so that they do not take a permit that it needs.
   */
  async start(first: Manifest): Promise<void> {
    for (const crd of this.#manifests) if (sameKind(crd, CRD)) this.server.install(crd as unknown as Crd);
    await this.#simulator.start();
    const others = listCompanions(first, this.#manifests, this.controller, this.harness.controllers);
    await this.#createExamples(others.filter((manifest) => !sameKind(manifest, first)));
    // The machine may take its first step before the request is answered, so the object is taken from the store.
    this.server.changes.subscribe(({ type, object }) => {
      const isFirst = this.#object
        ? object.metadata.uid === this.#object.metadata.uid
        : type === "ADDED" && sameKind(object, first) && object.metadata.name === first.metadata.name;
      if (isFirst) [this.#object, this.#isGone] = [object, type === "DELETED"];
    });
    await putObject(this.client, first, this.harness.server.namespace).catch((error: unknown) => {
      throw new FirstObjectRefused(explainError(error));
    });
    await this.harness.settle();
    await this.#createExamples(others.filter((manifest) => sameKind(manifest, first)));
  }

  stop(): Promise<void> {
    return this.harness.stop();
  }

  /** While holding, the object's tasks wait for an answer even if they touch only the cluster. */
  setHolding(isHolding: boolean): void {
    this.#isHolding = isHolding;
    if (!isHolding) this.#tasks.runAll();
  }

  /** Lists the runs of all objects that wait for an answer, or will at their next retry. The object's own come first. */
  listManualRuns(): ManualRun[] {
    const own: ManualRun[] = [];
    const others: ManualRun[] = [];
    for (const { controller, object: seen, step } of this.#lastSteps.values()) {
      const object = this.server.objects(seen).find(({ metadata }) => metadata.uid === seen.metadata.uid);
      if (!object) continue;
      const isOwn = this.#isOwn(controller, object);
      const isRetried = ({ error, terminal }: TaskRecord): boolean =>
        error !== undefined && !terminal && !observe(controller, object).paused;
      for (const { path, task, record } of listRuns(controller.chart, step.progress.checkpoint)) {
        const attempt = record.done ? undefined : this.#tasks.find(record.runId);
        if (!attempt || (attempt.mayRun && !this.#isHolding) || !(attempt.isWaiting || isRetried(record))) continue;
        const id = qualify(path, task.id);
        if (isOwn) own.push({ id, attempt });
        else others.push({ id: `${this.harness.recorder.describeObject(object, object.metadata)}: ${id}`, attempt });
      }
    }
    return [...own, ...others];
  }

  listWorkloads(): Workload[] {
    return this.pods.listWorkloads(<T extends KubeObject>(kind: Kind<T>) => this.server.objects(kind) as T[]);
  }

  interceptWork(controller: CompiledController, task: Task, object: KubeObject, work: Work): Work {
    if (!isClusterOnly(controller, task)) return this.#tasks.standIn(task);
    const isHeld = this.#isHolding && work.type === "promise" && this.#isOwn(controller, object);
    return isHeld ? this.#tasks.standIn(task, work) : work;
  }

  onStep(committed: CommittedStep): void {
    const { controller, object, transitions } = committed;
    this.stepCount++;
    this.#lastSteps.set(toStepKey(controller, object), committed);
    if (!this.#isOwn(controller, object)) return;
    this.timeline.push(...transitions);
    this.timeline.splice(0, this.timeline.length - MOST_TRANSITIONS);
  }

  #isOwn({ name }: CompiledController, { metadata }: KubeObject): boolean {
    return name === this.controller.name && metadata.uid === this.#object?.metadata.uid;
  }

  async #createExamples(manifests: readonly Manifest[]): Promise<void> {
    for (const manifest of manifests) {
      try {
        this.examples.push(await putObject(this.client, manifest, this.harness.server.namespace));
      } catch (error) {
        const { kind, name } = toRef(manifest);
        this.refusedExamples.push(`${kind} ${name}: ${explainError(error)}`);
      }
      await this.harness.settle();
    }
  }
}

function toStepKey({ name }: CompiledController, { metadata }: KubeObject): string {
  return `${name} ${metadata.uid}`;
}
