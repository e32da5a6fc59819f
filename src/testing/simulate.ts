import type { CommandOutcome } from "../core/checkpoint/checkpoint.ts";
import type { CompiledController } from "../core/controller.ts";
import { statusOf } from "../core/step/observe.ts";
import { Client } from "../kube/client/client.ts";
import { type Environment, realEnvironment } from "../kube/time.ts";
import { buildDeletionPolicies } from "../resource/crd/admission-policy.ts";
import type { Crd } from "../resource/crd/crd.ts";
import { messageOf } from "../resource/errors.ts";
import type { ListOptions } from "../resource/kube.ts";
import { type Kind, type KubeObject, toObjectName } from "../resource/object.ts";
import { type OptionNames, refuseUnknownOptions } from "../resource/options.ts";
import { matchesSelector } from "../resource/selector.ts";
import { withParsedSpec } from "../runtime/dependents/cache-spec.ts";
import { findWebhookNeeds } from "../runtime/webhooks/needs.ts";
import { findWriteFault } from "../runtime/webhooks/validate.ts";
import { CLUSTER_OPTIONS, type Cluster, type ClusterOptions, type Name, type Subject } from "./cluster.ts";
import type { StoredObject } from "./stored-object.ts";
import type { MemoryWebhook } from "./memory-server/admission.ts";
import { MemoryServer } from "./memory-server/server.ts";
import type { PodSource } from "./node/simulated-node.ts";
import { createIdCounter } from "./harness/determinism.ts";
import { VirtualClock } from "./harness/clock.ts";
import type { Fault } from "./harness/faults.ts";
import { LogRouter } from "./harness/trace/log-router.ts";
import { type TestServer, Harness, type HarnessOptions } from "./harness/harness.ts";
import { toControllerFactory } from "./harness/controller-factory.ts";
import { HarnessCluster } from "./harness/cluster/harness-cluster.ts";

/** What the simulated server holds at one moment. */
export interface Objects {
  get<T extends KubeObject>(this: void, kind: Kind<T>, name: Name): StoredObject<T> | undefined;
  list<T extends KubeObject>(this: void, kind: Kind<T>, options?: ListOptions): StoredObject<T>[];
}

/** A `Cluster` on the in-memory API server, which can also check invariants and inject faults. */
export interface Simulation extends Cluster {
  /** From now on, checks after each step and each write that `holds` neither throws nor returns `false`. */
  invariant(name: string, holds: (objects: Objects) => boolean | void): void;
  /** Makes a fault happen later: `conflict@2` hits the second write from now that could meet a conflict. */
  inject(fault: Fault): void;
}

export interface SimulationOptions extends ClusterOptions {
  /** Adds a local node, on which Pods become ready and Jobs succeed, though nothing runs. */
  workloads?: boolean;
}

export const SIMULATION_OPTIONS: OptionNames<SimulationOptions> = { ...CLUSTER_OPTIONS, workloads: true };

const NAMESPACE = "default";
/** The time at which the clock of every simulation starts. */
export const START: number = Date.UTC(2030, 0, 1);
const PATIENCE = 10_000;

/** Runs the real runtime and the real tasks, on a virtual clock and an API server in memory. */
export async function simulate(subject: Subject, options: SimulationOptions = {}): Promise<Simulation> {
  refuseUnknownOptions(options, SIMULATION_OPTIONS, "simulate");
  const simulation = new Simulator(
    { createControllers: toControllerFactory(subject, undefined, options), logs: new LogRouter() },
    options,
  );
  await simulation.start();
  return simulation;
}

/** The implementation of `Simulation`. `explore` and `fuzz` also use its harness and its server. */
export class Simulator extends HarnessCluster implements Simulation {
  readonly harness: Harness;
  readonly server: MemoryServer;
  readonly objects: Objects;
  /** The environment of the local node, if there is to be one. */
  readonly #nodeEnvironment: Environment | undefined;
  readonly #pods: PodSource | undefined;

  constructor(
    options: Pick<
      HarnessOptions,
      "createControllers" | "logs" | "faultAt" | "manual" | "onControllers" | "passesYears"
    > & {
      pods?: PodSource;
    },
    { patience = PATIENCE, crds: extraCrds, webhooks = true, workloads }: SimulationOptions,
  ) {
    const clock = new VirtualClock(START);
    const environment = {
      ...realEnvironment(),
      clock: clock.scheduler(),
      wallTime: () => clock.now(),
      newId: createIdCounter("server"),
    };
    const server = new MemoryServer(environment);
    const installed = new Set<Crd>();
    const testServer: TestServer = {
      namespace: NAMESPACE,
      client: new Client(server.connect(), environment),
      // A closed `FaultyConnection` drops its watches at their next event, so `close` does nothing here. That saves
      // each run the cost of failing them with errors.
      connect: () => ({ ...server.connect(), close: () => {} }),
      backUp: () => server.backUp(),
      install(crds: readonly Crd[], controllers: readonly CompiledController[]): void {
        if (webhooks) {
          const validating = options.manual ? controllers.map(withoutOutsideValidation) : controllers;
          server.setWebhooks(buildMemoryWebhooks(validating, testServer.client, () => harness.process !== undefined));
        }
        server.setDeletionPolicies(controllers.flatMap(({ resource }) => buildDeletionPolicies(resource)));
        for (const crd of crds) if (!installed.has(crd)) server.install(crd);
        for (const crd of crds) installed.add(crd);
      },
    };
    const harness = new Harness({
      ...options,
      crds: extraCrds,
      server: testServer,
      clock,
      patience,
      newId: createIdCounter("runtime"),
    });
    super(harness);
    this.harness = harness;
    this.server = server;
    if (workloads) server.allocateClusterIps();
    this.#nodeEnvironment = workloads ? environment : undefined;
    this.#pods = options.pods;
    this.objects = createObjectsView(server);
    server.changes.subscribe(({ object }) => {
      // A process that crashes right after storing a command's outcome never reports it, so it is read from the store.
      const { lastCommand } = (statusOf(object).machine ?? {}) as { lastCommand?: CommandOutcome };
      if (lastCommand) harness.recorder.outcomes.set(lastCommand.id, lastCommand);
      harness.checkInvariants();
    });
  }

  override async start(): Promise<void> {
    if (this.#nodeEnvironment) {
      const { startSimulatedNode } = await import("./node/simulated-node.ts");
      const note = (line: string): void => this.harness.recorder.note(" ", line);
      startSimulatedNode(this.server, this.#nodeEnvironment, note, this.#pods);
    }
    await super.start();
  }

  inject(fault: Fault): void {
    this.harness.armedFaults.add(fault);
  }

  invariant(name: string, holds: (objects: Objects) => boolean | void): void {
    const broken = `The invariant "${name}" does not hold`;
    this.harness.invariants.push(() => {
      let result: unknown;
      try {
        result = holds(this.objects);
      } catch (cause) {
        throw new Error(`${broken}: ${messageOf(cause)}`, { cause });
      }
      if (result === false) throw new Error(`${broken}.`);
      if (result instanceof Promise) {
        result.catch(() => {});
        throw new Error(`The invariant "${name}" is async. Read from the objects that it is given, with no await.`);
      }
    });
  }
}

/** Leaves out a `validate` that may reach outside the cluster. The schema is still checked. */
function withoutOutsideValidation(controller: CompiledController): CompiledController {
  const { options } = controller;
  return options.clusterOnly ? controller : { ...controller, options: { ...options, validate: undefined } };
}

function buildMemoryWebhooks(
  controllers: readonly CompiledController[],
  client: Client,
  isUp: () => boolean,
): MemoryWebhook[] {
  return (findWebhookNeeds(controllers)?.validating ?? []).map((controller) => ({
    name: `spec.${controller.name}.kubactor.dev`,
    apiVersion: controller.resource.apiVersion,
    kind: controller.resource.kind,
    async review(object, previous) {
      if (isUp()) {
        return findWriteFault(controller, { object, previous }, { client, signal: new AbortController().signal });
      }
      if (controller.options.validate) throw new Error("The controllers are down.");
      return undefined;
    },
  }));
}

function createObjectsView(server: MemoryServer): Objects {
  const within = (kind: Kind, namespace: string): KubeObject[] =>
    server.objects(kind).filter(({ metadata }) => namespace === "*" || (metadata.namespace ?? namespace) === namespace);
  return {
    get(kind, given) {
      const { name, namespace = NAMESPACE } = toObjectName(given);
      const found = within(kind, namespace).find(({ metadata }) => metadata.name === name);
      return found && withParsedSpec(kind, found);
    },
    list: (kind, { namespace = NAMESPACE, selector } = {}) =>
      within(kind, namespace)
        .filter(({ metadata }) => matchesSelector(selector, metadata.labels))
        .map((object) => withParsedSpec(kind, object)),
  };
}
