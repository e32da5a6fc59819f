import { PAUSED_ANNOTATION } from "../../../src/core/controller.ts";
import { statusOf } from "../../../src/core/step/observe.ts";
import { keyOf, sameKind } from "../../../src/resource/object.ts";
import { createCommandProbe } from "../../../src/testing/harness/cluster/command.ts";
import type { SimulationMove, TaskMove } from "../../protocol/simulation.ts";
import { answerAttempt, type ManualAttempt } from "./manual-tasks.ts";
import { deleteObject, patchObject, putObject, readSpec, replaceSpec, toRef } from "./object-writes.ts";
import type { SimulatedCluster } from "./simulated-cluster.ts";
import { setSwitch } from "./spec-switches.ts";

/** The most steps that one move may cause. Simulating a day of a one-second timer would otherwise take minutes. */
const MOST_STEPS = 500;
/** This is longer than any backoff of a task. */
const LONGEST_RETRY = 3_600_000;
/** An object with no generation is changed by counting up this label. */
const TOUCHED_LABEL = "kubactor.dev/simulated-changes";

/** Makes one move, and lets the controllers settle. It throws if the move is not possible, and may have made part of it. */
export async function makeMove(cluster: SimulatedCluster, move: SimulationMove): Promise<void> {
  if (cluster.isGone) throw new Error("The resource is gone");
  await act(cluster, move);
  await cluster.harness.settle();
}

async function act(cluster: SimulatedCluster, move: SimulationMove): Promise<unknown> {
  const { client, harness, object } = cluster;
  const ref = toRef(object);
  switch (move.do) {
    case "finish":
    case "fail":
    case "emit":
    case "run":
      return answerAttempt(await reachAttempt(cluster, move), move);
    case "create":
      throw new Error("Only the first move can create the resource");
    case "command":
      if (!Object.hasOwn(cluster.controller.commands, move.type)) throw new Error(`There is no command ${move.type}`);
      if (statusOf(object).command) throw new Error("An earlier command is still waiting to be decided");
      return createCommandProbe(harness, cluster.controller.resource, ref, { type: move.type, data: move.data })();
    case "wait":
      return advance(cluster, move.milliseconds, () => undefined);
    case "edit":
      return replaceSpec(client, object, move.spec);
    case "set":
      return replaceSpec(client, object, setSwitch(readSpec(object), move.path, move.value));
    case "touch": {
      const { generation, labels } = object.metadata;
      if (generation !== undefined) return cluster.server.raiseGeneration(object);
      const count = String((Number(labels?.[TOUCHED_LABEL]) || 0) + 1);
      return patchObject(client, ref, { metadata: { labels: { [TOUCHED_LABEL]: count } } });
    }
    case "put":
      return putObject(client, move.object, ref.namespace ?? harness.server.namespace);
    case "remove":
      return deleteObject(client, move.object);
    case "pods": {
      const workload = cluster
        .listWorkloads()
        .find((found) => sameKind(found.object, move.of) && keyOf(found.object.metadata) === keyOf(move.of));
      if (!workload) throw new Error(`${move.of.kind} ${move.of.name} has no Pod that is starting or running`);
      return cluster.pods.choose(workload, move.outcome);
    }
    case "delete":
      return deleteObject(client, ref);
    case "pause":
    case "resume":
      return patchObject(client, ref, {
        metadata: { annotations: { [PAUSED_ANNOTATION]: move.do === "pause" ? "true" : null } },
      });
    case "restart":
      await harness.stopProcess("restart");
      return harness.startProcess();
    case "hold":
    case "release":
      return cluster.setHolding(move.do === "hold");
  }
}

/** Returns the waiting attempt of the move's task. If the task has failed, time passes until it is retried. */
async function reachAttempt(cluster: SimulatedCluster, { task }: TaskMove): Promise<ManualAttempt> {
  const findWaiting = (): ManualAttempt | undefined => {
    const run = cluster.listManualRuns().find(({ id }) => id === task);
    if (!run) throw new Error(`The task ${task} is not running`);
    return run.attempt.isWaiting ? run.attempt : undefined;
  };
  const attempt = await advance(cluster, LONGEST_RETRY, findWaiting);
  if (!attempt) throw new Error(`The task ${task} is not retried`);
  return attempt;
}

/** Moves the clock from timer to timer, until `probe` has an answer or the time has passed. */
function advance<T>(
  cluster: SimulatedCluster,
  milliseconds: number,
  probe: () => T | undefined,
): Promise<T | undefined> {
  const { harness, stepCount: before } = cluster;
  return harness.advance(harness.clock.now() + milliseconds, () => {
    if (cluster.stepCount - before <= MOST_STEPS) return probe();
    throw new Error(`It causes more than ${MOST_STEPS} steps of the machines. Let less time pass at once`);
  });
}
