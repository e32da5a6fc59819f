import type { CommandOutcome } from "../../core/checkpoint/checkpoint.ts";
import { statusOf } from "../../core/step/observe.ts";
import { hasStatus } from "../../kube/errors.ts";
import type { Kind, ObjectName } from "../../resource/object.ts";
import type { Harness } from "./harness.ts";
import { WRITE } from "./turns.ts";

/** How often a command that vanishes undecided is sent again, as it does from a CRD that prunes it. */
const RESENDS = 3;

type Decided = { command?: unknown; machine?: { lastCommand?: CommandOutcome } };

/** Returns a function that looks for a command's outcome, and first sends the command if it is not waiting in status. */
export function commandProbe(
  rig: Harness,
  kind: Kind,
  place: ObjectName,
  { type, data }: { type: string; data: unknown },
): () => Promise<CommandOutcome | undefined> {
  const { client } = rig.plan.ground;
  const who = rig.journal.nameOf(kind, place);
  let sent = 0;
  const id = rig.environment.newId();
  const decided = async (hasGivenUp: boolean): Promise<CommandOutcome | undefined> => {
    const object = await client.get(kind, place);
    const { command, machine }: Decided = object ? statusOf(object) : {};
    const outcome = machine?.lastCommand?.id === id ? machine.lastCommand : rig.journal.outcomes.get(id);
    if (outcome || command || hasGivenUp) return outcome;
    if (!object) throw new Error(`${who} does not exist, so it cannot decide ${type}.`);
    // Also reached when the command was lost with the rest of the status, and a person would send it again.
    const { generation: ifGeneration, resourceVersion } = object.metadata;
    const body = [
      { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
      { op: "add", path: "/status", value: { ...statusOf(object), command: { id, type, data, ifGeneration } } },
    ];
    const isStored = await client
      .request(kind, place, { method: "PATCH", patch: "json", subresource: "status", query: WRITE, body })
      .then(
        () => true,
        (error: unknown) => (hasStatus(error, 409) ? false : Promise.reject(error)),
      );
    await rig.settle();
    return decided(isStored && sent++ >= RESENDS);
  };
  return () => decided(false);
}
