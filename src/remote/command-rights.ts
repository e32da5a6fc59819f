import { isAllowed } from "../kube/client/self-review.ts";
import { hasStatus } from "../kube/errors.ts";
import { COMMANDS_SUBRESOURCE } from "../resource/crd/command-policy.ts";
import type { ResourceClient } from "./resource-client.ts";

/** A command that the user may not send, and a sentence that names the missing verb. */
export interface ForbiddenCommand {
  name: string;
  reason: string;
}

/** Finds which of an object's commands the user may not send. It changes nothing. */
export async function listForbiddenCommands(
  resources: ResourceClient,
  name: string,
  commands: readonly string[],
  signal: AbortSignal,
): Promise<ForbiddenCommand[]> {
  const { client, kind, namespace } = resources;
  const may = (verb: string, subresource: string): Promise<boolean> =>
    isAllowed(client, { kind, namespace, name, subresource, verb }, signal);
  const formatReason = (verb: string, subresource: string): string =>
    `You lack the verb ${verb} on ${kind.location.plural}/${subresource}.`;

  const [mayPatch, mayUpdate] = await Promise.all([may("patch", "status"), may("update", "status")]);
  if (!mayPatch) return commands.map((command) => ({ name: command, reason: formatReason("patch", "status") }));
  if (mayUpdate) return [];
  const allowed = await Promise.all(commands.map((command) => may(command, COMMANDS_SUBRESOURCE)));
  const lacking = commands.filter((_, index) => !allowed[index]);
  if (lacking[0] === undefined || !(await isRefused(resources, name, lacking[0], signal))) return [];
  return lacking.map((command) => ({ name: command, reason: formatReason(command, COMMANDS_SUBRESOURCE) }));
}

/** A verb matters only where the policy is installed. Few users may read policies, so a dry run finds that out. */
async function isRefused(
  { client, kind, namespace }: ResourceClient,
  name: string,
  type: string,
  signal: AbortSignal,
): Promise<boolean> {
  const body = { status: { command: { id: "dry-run", type } } };
  const request = { method: "PATCH", patch: "merge", subresource: "status", query: { dryRun: "All" }, body } as const;
  try {
    await client.request(kind, { name, namespace }, { ...request, signal });
    return false;
  } catch (error) {
    if (hasStatus(error, 403)) return true;
    throw error;
  }
}
