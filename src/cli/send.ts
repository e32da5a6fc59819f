import { filter, firstValueFrom, mergeMap, of, timeout } from "rxjs";
import type { CommandOutcome } from "../core/checkpoint.ts";
import { identify } from "../core/command.ts";
import { explainObject } from "../core/explain.ts";
import { labelOf } from "../core/nodes.ts";
import { statusOf } from "../core/observe.ts";
import { hasStatus } from "../kube/errors.ts";
import { sourceOf, type WatchEvent, watch } from "../kube/watch.ts";
import { messageOf } from "../resource/errors.ts";
import type { KubeObject } from "../resource/object.ts";
import { type ConnectionFlags, type Scope, targetOf } from "./target.ts";
import { interruption, print, whenAborted } from "./terminal.ts";

type Verdict = { outcome: CommandOutcome; state: string } | "gone" | "replaced";

export async function send(
  target: string,
  type: string,
  flags: ConnectionFlags & { data?: string; timeout: number },
): Promise<void> {
  const data = parseData(flags.data);
  const { scope, name } = await targetOf(target, flags);
  const what = scope.nameOf(name);
  const id = scope.client.api.environment.newId();
  const interrupted = whenAborted(interruption());

  let ifGeneration: number | undefined;
  const place = (object: KubeObject): object[] => {
    const { checkpoint, waitsFor } = explainObject(object, undefined, Date.now());
    const { command } = statusOf(object);
    if (!checkpoint) throw new Error(`${what} cannot take a command yet. It waits for ${waitsFor[0]}`);
    if (command) {
      throw new Error(
        `${what} has yet to decide the command ${identify(command).type}. Wait for that, and check that its controller is running.`,
      );
    }
    // Pinned to the first reading, so that starting over cannot approve what the sender never saw.
    ifGeneration ??= object.metadata.generation;
    return [{ op: "add", path: "/status/command", value: { id, type, data, ifGeneration } }];
  };
  const heard = scope
    .edit(name, place, "status")
    .then((sent) => awaitVerdict(scope, sent as KubeObject, id, flags.timeout));
  const early = await Promise.race([heard, interrupted]).catch(async (error: unknown) => {
    // The command may be in place although the write's answer was lost, or the watch is forbidden.
    if (ifGeneration !== undefined) await withdraw(scope, name, id).catch(() => {});
    throw error;
  });
  const verdict = early ?? (await withdraw(scope, name, id));
  if (!verdict) {
    throw new Error(
      `${what} did not decide ${type} in time, so the command was withdrawn. Check that its controller is running.`,
    );
  }
  if (verdict === "gone") throw new Error(`${what} was deleted before it decided ${type}.`);
  if (verdict === "replaced") {
    throw new Error(
      `The outcome of ${type} is unknown: someone else replaced or removed the command. See \`kubactor describe ${target}\`.`,
    );
  }
  if (verdict.outcome.outcome === "refused") throw new Error(`${what} refused ${type}: ${verdict.outcome.reason}`);
  print(`${what} accepted ${type}, and is in ${verdict.state}.`);
}

function parseData(text: string | undefined): unknown {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (error) {
    throw new Error(`--data must be JSON, such as '{"reason":"checked"}': ${messageOf(error)}`);
  }
}

function verdictIn(object: KubeObject, id: string): Verdict | undefined {
  const { checkpoint } = explainObject(object, undefined, 0);
  if (checkpoint?.lastCommand?.id === id) return { outcome: checkpoint.lastCommand, state: labelOf(checkpoint.state) };
  return identify(statusOf(object).command).id === id ? undefined : "replaced";
}

/** Watches from our own write on, so that the outcome is seen even if a later command or a deletion follows at once. */
function awaitVerdict(
  { client, kind }: Scope,
  sent: KubeObject,
  id: string,
  patience: number,
): Promise<Verdict | undefined> {
  const { name, namespace, resourceVersion } = sent.metadata;
  const verdictsIn = (event: WatchEvent): (Verdict | undefined)[] => {
    if (event.type === "failed" && hasStatus(event.error, 403)) throw event.error;
    if (event.type === "listed") return event.objects.map((object) => verdictIn(object, id));
    if (event.type === "changed") return [verdictIn(event.object, id)];
    return event.type === "deleted" ? ["gone"] : [];
  };
  return firstValueFrom(
    watch(sourceOf(client, { kind, name, namespace }), client.api.environment, resourceVersion).pipe(
      mergeMap(verdictsIn),
      filter((verdict) => verdict !== undefined),
      timeout({ first: patience, with: () => of(undefined) }),
    ),
  );
}

/** A command that nobody waits for must not take effect hours later. Returns the verdict if it came after all. */
async function withdraw(scope: Scope, name: string, id: string): Promise<Verdict | undefined> {
  let verdict: Verdict | undefined;
  const remove = (object: KubeObject): object[] => {
    verdict = verdictIn(object, id);
    return verdict ? [] : [{ op: "remove", path: "/status/command" }];
  };
  await scope.edit(name, remove, "status");
  return verdict;
}
