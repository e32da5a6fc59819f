import { filter, firstValueFrom, fromEvent, mergeMap, of, takeUntil, timeout } from "rxjs";
import type { CommandOutcome } from "../core/checkpoint/checkpoint.ts";
import { type Command, identifyCommand } from "../core/step/command.ts";
import { explainObject } from "../analysis/describe/explain.ts";
import { statusOf } from "../core/step/observe.ts";
import { summarizeObject } from "../analysis/describe/object-summary.ts";
import { fetchUserName } from "../kube/client/self-review.ts";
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
type CommandResult = Decision | "gone" | "replaced";

/**
 * Writes a command in the user's name, and waits until it is decided. If it is not decided in time, this withdraws it
 * and throws.
 *
 * The command applies only to the object with this `uid` at this `ifGeneration`. Both default to those of the object as
 * it is first read.
 */
export async function sendCommand(
  resources: ResourceClient,
  name: string,
  { type, data, ifGeneration, uid }: Omit<Command, "id"> & { uid?: string },
  options: WaitOptions,
): Promise<Decision> {
  const what = resources.nameOf(name);
  const id = resources.client.rest.environment.newId();
  let by = await fetchUserName(resources.client);
  let placed = false;
  const place = (object: KubeObject): object[] => {
    const summary = summarizeObject(object, undefined);
    if (uid !== undefined && uid !== object.metadata.uid) {
      throw new Error(`${what} was deleted and recreated, so the command was not sent.`);
    }
    if (!summary.checkpoint) {
      throw new Error(`${what} cannot take a command yet. ${explainObject(summary, undefined, { now: 0 }).why}`);
    }
    if (summary.command !== undefined) {
      throw new Error(
        `${what} has yet to decide the command ${summary.command}. Wait for that, and check that its controller is running.`,
      );
    }
    // These are fixed at the first read, so that a retry after a conflict cannot approve something that the sender
    // never saw.
    ifGeneration ??= object.metadata.generation;
    uid ??= object.metadata.uid;
    placed = true;
    return [{ op: "add", path: "/status/command", value: { id, type, data, ifGeneration, by } }];
  };
  const awaited = await resources
    .edit(name, place, "status")
    .catch((error: unknown) => {
      // A CRD from an earlier release has no field for the sender.
      if (!hasStatus(error, 400, 422) || !error.message.includes('unknown field "status.command.by"')) throw error;
      by = undefined;
      return resources.edit(name, place, "status");
    })
    .then((sent) => awaitResult(resources, sent as KubeObject, id, options))
    .catch(async (error: unknown) => {
      // The command may be in place although the write's answer was lost, or the watch is forbidden.
      if (placed) await withdraw(resources, name, id).catch(() => {});
      throw error;
    });
  const result = awaited ?? (await withdraw(resources, name, id));
  if (!result) {
    throw new Error(
      `${what} did not decide ${type} in time, so the command was withdrawn. Check that its controller is running.`,
    );
  }
  if (result === "gone") throw new Error(`${what} was deleted before it decided ${type}.`);
  if (result === "replaced") {
    throw new Error(
      `The outcome of ${type} is unknown: someone else replaced or removed the command. See \`kubactor describe ${resources.kind.kind.toLowerCase()}/${name}\`.`,
    );
  }
  return result;
}

function findResult(object: KubeObject, id: string): CommandResult | undefined {
  const { checkpoint, leaves } = summarizeObject(object, undefined);
  if (checkpoint?.lastCommand?.id === id) return { ...checkpoint.lastCommand, state: leaves.join(", ") };
  return identifyCommand(statusOf(object).command).id === id ? undefined : "replaced";
}

/** Watches from our own write on, so that the outcome is seen even if a later command or a deletion follows at once. */
async function awaitResult(
  { client, kind }: ResourceClient,
  sent: KubeObject,
  id: string,
  { timeout: first, signal }: WaitOptions,
): Promise<CommandResult | undefined> {
  if (signal.aborted) return undefined;
  const { name, namespace, resourceVersion } = sent.metadata;
  const findResults = (event: WatchEvent): (CommandResult | undefined)[] => {
    if (event.type === "failed" && hasStatus(event.error, 403)) throw event.error;
    if (event.type === "listed") return event.objects.map((object) => findResult(object, id));
    if (event.type === "changed") return [findResult(event.object, id)];
    return event.type === "deleted" ? ["gone"] : [];
  };
  return firstValueFrom(
    listAndWatch(createListerWatcher(client, { kind, name, namespace }), client.rest.environment, resourceVersion).pipe(
      mergeMap(findResults),
      filter((result) => result !== undefined),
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
async function withdraw(resources: ResourceClient, name: string, id: string): Promise<CommandResult | undefined> {
  let result: CommandResult | undefined;
  const remove = (object: KubeObject): object[] => {
    result = findResult(object, id);
    return result ? [] : [{ op: "remove", path: "/status/command" }];
  };
  await resources.edit(name, remove, "status");
  return result;
}
