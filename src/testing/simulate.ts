import type { CommandOutcome } from "../core/checkpoint/checkpoint.ts";
import { statusOf } from "../core/step/observe.ts";
import { Client } from "../kube/client/client.ts";
import { realEnvironment } from "../kube/time.ts";
import type { Crd } from "../resource/crd/crd.ts";
import { messageOf } from "../resource/errors.ts";
import type { ListOptions } from "../resource/kube.ts";
import { type Kind, type KubeObject, toObjectName } from "../resource/object.ts";
import { refuseUnknownOptions } from "../resource/options.ts";
import { matchesSelector } from "../resource/selector.ts";
import { withParsedSpec } from "../runtime/dependents/cache-spec.ts";
import { CLUSTER_OPTIONS, type Cluster, type ClusterOptions, type Name, type Subject } from "./cluster.ts";
import { MemoryServer } from "./memory-server/server.ts";
import { countedIds } from "./harness/chance.ts";
import { VirtualClock } from "./harness/clock.ts";
import { Logs } from "./harness/logs.ts";
import { Harness, type HarnessOptions } from "./harness/harness.ts";
import { castOf } from "./harness/subject.ts";
import { Verbs } from "./harness/verbs.ts";

/** What the simulated server holds at one moment. */
export interface Objects {
  get<T extends KubeObject>(this: void, kind: Kind<T>, name: Name): T | undefined;
  list<T extends KubeObject>(this: void, kind: Kind<T>, options?: ListOptions): T[];
}

export interface Simulation extends Cluster {
  /** From now on, checks after each step and each write that `holds` neither throws nor returns `false`. */
  invariant(name: string, holds: (objects: Objects) => boolean | void): void;
}

const NAMESPACE = "default";
export const START: number = Date.UTC(2030, 0, 1);
const PATIENCE = 10_000;

/** Runs the real runtime and the real tasks, on a virtual clock and an API server in memory. */
export async function simulate(subject: Subject, options: ClusterOptions = {}): Promise<Simulation> {
  refuseUnknownOptions(options, CLUSTER_OPTIONS, "simulate");
  const simulation = new Simulator({ cast: castOf(subject, undefined, options), logs: new Logs() }, options);
  await simulation.begin();
  return simulation;
}

export class Simulator extends Verbs implements Simulation {
  readonly rig: Harness;
  readonly server: MemoryServer;
  readonly objects: Objects;

  constructor(
    plan: Pick<HarnessOptions, "cast" | "logs" | "faultAt">,
    { patience = PATIENCE, crds: further }: ClusterOptions,
  ) {
    const clock = new VirtualClock(START);
    const environment = {
      ...realEnvironment(),
      clock: clock.scheduler(),
      wallTime: () => clock.now(),
      newId: countedIds("server"),
    };
    const server = new MemoryServer(environment);
    const installed = new Set<Crd>();
    const ground = {
      namespace: NAMESPACE,
      client: new Client(server.connect(), environment),
      // A closed wire drops its watches at their next event, which spares each run their errors.
      connect: () => ({ ...server.connect(), close: () => {} }),
      backUp: () => server.backUp(),
      install(crds: readonly Crd[]): void {
        for (const crd of crds) if (!installed.has(crd)) server.install(crd);
        for (const crd of crds) installed.add(crd);
      },
    };
    const rig = new Harness({ ...plan, crds: further, ground, clock, patience, newId: countedIds("runtime") });
    super(rig);
    this.rig = rig;
    this.server = server;
    this.objects = objectsOf(server);
    server.changes.subscribe(({ object }) => {
      // A process that dies right after storing a command's outcome never tells of it.
      const { lastCommand } = (statusOf(object).machine ?? {}) as { lastCommand?: CommandOutcome };
      if (lastCommand) rig.journal.outcomes.set(lastCommand.id, lastCommand);
      rig.checkInvariants();
    });
  }

  invariant(name: string, holds: (objects: Objects) => boolean | void): void {
    const broken = `The invariant "${name}" does not hold`;
    this.rig.invariants.push(() => {
      let verdict: unknown;
      try {
        verdict = holds(this.objects);
      } catch (cause) {
        throw new Error(`${broken}: ${messageOf(cause)}`, { cause });
      }
      if (verdict === false) throw new Error(`${broken}.`);
      if (verdict instanceof Promise) {
        verdict.catch(() => {});
        throw new Error(`The invariant "${name}" is async. Read from the objects that it is given, with no await.`);
      }
    });
  }
}

function objectsOf(server: MemoryServer): Objects {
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
