import type { CommandOutcome } from "../../../core/checkpoint/checkpoint.ts";
import { statusOf } from "../../../core/step/observe.ts";
import { hasStatus } from "../../../kube/errors.ts";
import type { Kind, ObjectName } from "../../../resource/object.ts";
import type { Harness } from "../harness.ts";
import { WRITE_QUERY } from "./call-runner.ts";

/** How often a command is sent again after it has vanished undecided, as it does when the CRD prunes it. */
const RESENDS = 3;

type CommandStatus = { command?: unknown; machine?: { lastCommand?: CommandOutcome } };

/**
 * Returns a function that looks for a command's outcome. If there is no outcome and no command waits in the object's
 * status, that function sends the command first.
 */
export function createCommandProbe(
  harness: Pick<Harness, "server" | "recorder" | "environment" | "settle">,
  kind: Kind,
  place: ObjectName,
  { type, data }: { type: string; data: unknown },
): () => Promise<CommandOutcome | undefined> {
  const { client } = harness.server;
  const who = harness.recorder.describeObject(kind, place);
  let sent = 0;
  const id = harness.environment.newId();
  const probe = async (hasGivenUp: boolean): Promise<CommandOutcome | undefined> => {
    const object = await client.get(kind, place);
    const { command, machine }: CommandStatus = object ? statusOf(object) : {};
    const outcome = machine?.lastCommand?.id === id ? machine.lastCommand : harness.recorder.outcomes.get(id);
    if (outcome || command || hasGivenUp) return outcome;
    if (!object) throw new Error(`${who} does not exist, so it cannot decide ${type}.`);
    // This also resends a command that was lost with the rest of the status, as a person would.
    const { generation: ifGeneration, resourceVersion } = object.metadata;
    const body = [
      { op: "replace", path: "/metadata/resourceVersion", value: resourceVersion },
      { op: "add", path: "/status", value: { ...statusOf(object), command: { id, type, data, ifGeneration } } },
    ];
    const isStored = await client
      .request(kind, place, { method: "PATCH", patch: "json", subresource: "status", query: WRITE_QUERY, body })
      .then(
        () => true,
        (error: unknown) => (hasStatus(error, 409) ? false : Promise.reject(error)),
      );
    await harness.settle();
    return probe(isStored && sent++ >= RESENDS);
  };
  return () => probe(false);
}
