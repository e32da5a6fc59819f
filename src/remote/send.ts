import { filter, firstValueFrom, fromEvent, mergeMap, of, takeUntil, timeout } from "rxjs";
import type { CommandOutcome } from "../core/checkpoint/checkpoint.ts";
import { type Command, identifyCommand } from "../core/step/command.ts";
import { explainObject } from "../analysis/describe/explain.ts";
import { statusOf } from "../core/step/observe.ts";
import { summarizeObject } from "../analysis/describe/object-summary.ts";
import { hasStatus } from "../kube/errors.ts";
import { createListerWatcher, type WatchEvent, listAndWatch } from "../kube/cache/list-watch.ts";
import type { KubeObject } from "../resource/object.ts";
import type { ResourceClient } from "./resource-client.ts";

/** A command's outcome, and the state that it left the machine in. */
export interface Decision extends CommandOutcome {
  state: string;
}

export interface WaitOptions {
  /** Milliseconds to wait for the outcome. */
  timeout: number;
  signal: AbortSignal;
}

/** What became of a command: it was decided, its object was deleted, or someone else replaced or removed it. */
type Verdict = Decision | "gone" | "replaced";

/**
 * Writes a command and waits until it is decided. If it is not decided in time, this withdraws it and throws.
 *
 * The command applies only to the object with this `uid` at this `ifGeneration`. Both default to those of the object as
 * it is first read.
 */
export async function sendCommand(
  scope: ResourceClient,
  name: string,
  { type, data, ifGeneration, uid }: Omit<Command, "id"> & { uid?: string },
  patience: WaitOptions,
): Promise<Decision> {
  const what = scope.nameOf(name);
  const id = scope.client.rest.environment.newId();
  let placed = false;
  const place = (object: KubeObject): object[] => {
    const standing = summarizeObject(object, undefined);
    if (uid !== undefined && uid !== object.metadata.uid) throw new Error(`${what} was deleted and made anew.`);
    if (!standing.checkpoint) {
      throw new Error(`${what} cannot take a command yet. ${explainObject(standing, undefined, { now: 0 }).why}`);
    }
    if (standing.command !== undefined) {
      throw new Error(
        `${what} has yet to decide the command ${standing.command}. Wait for that, and check that its controller is running.`,
      );
    }
    // These are fixed at the first read, so that a retry after a conflict cannot approve something that the sender
    // never saw.
    ifGeneration ??= object.metadata.generation;
    uid ??= object.metadata.uid;
    placed = true;
    return [{ op: "add", path: "/status/command", value: { id, type, data, ifGeneration } }];
  };
  const heard = await scope
    .edit(name, place, "status")
    .then((sent) => awaitVerdict(scope, sent as KubeObject, id, patience))
    .catch(async (error: unknown) => {
      // The command may be in place although the write's answer was lost, or the watch is forbidden.
      if (placed) await withdraw(scope, name, id).catch(() => {});
      throw error;
    });
  const verdict = heard ?? (await withdraw(scope, name, id));
  if (!verdict) {
    throw new Error(
      `${what} did not decide ${type} in time, so the command was withdrawn. Check that its controller is running.`,
    );
  }
  if (verdict === "gone") throw new Error(`${what} was deleted before it decided ${type}.`);
  if (verdict === "replaced") {
    throw new Error(
      `The outcome of ${type} is unknown: someone else replaced or removed the command. See \`kubactor describe ${scope.kind.kind.toLowerCase()}/${name}\`.`,
    );
  }
  return verdict;
}

function verdictIn(object: KubeObject, id: string): Verdict | undefined {
  const { checkpoint, leaves } = summarizeObject(object, undefined);
  if (checkpoint?.lastCommand?.id === id) return { ...checkpoint.lastCommand, state: leaves.join(", ") };
  return identifyCommand(statusOf(object).command).id === id ? undefined : "replaced";
}

/** Watches from our own write on, so that the outcome is seen even if a later command or a deletion follows at once. */
async function awaitVerdict(
  { client, kind }: ResourceClient,
  sent: KubeObject,
  id: string,
  { timeout: first, signal }: WaitOptions,
): Promise<Verdict | undefined> {
  if (signal.aborted) return undefined;
  const { name, namespace, resourceVersion } = sent.metadata;
  const verdictsIn = (event: WatchEvent): (Verdict | undefined)[] => {
    if (event.type === "failed" && hasStatus(event.error, 403)) throw event.error;
    if (event.type === "listed") return event.objects.map((object) => verdictIn(object, id));
    if (event.type === "changed") return [verdictIn(event.object, id)];
    return event.type === "deleted" ? ["gone"] : [];
  };
  return firstValueFrom(
    listAndWatch(createListerWatcher(client, { kind, name, namespace }), client.rest.environment, resourceVersion).pipe(
      mergeMap(verdictsIn),
      filter((verdict) => verdict !== undefined),
      timeout({ first, with: () => of(undefined) }),
      takeUntil(fromEvent(signal, "abort")),
    ),
    { defaultValue: undefined },
  );
}

/**
 * Removes the command, so that it cannot take effect hours after its sender gave up. Returns its result if it has one
 * after all.
 */
async function withdraw(scope: ResourceClient, name: string, id: string): Promise<Verdict | undefined> {
  let verdict: Verdict | undefined;
  const remove = (object: KubeObject): object[] => {
    verdict = verdictIn(object, id);
    return verdict ? [] : [{ op: "remove", path: "/status/command" }];
  };
  await scope.edit(name, remove, "status");
  return verdict;
}
