import { checkOut } from "../git/checkout.ts";
import { initialize, isRemoteBackend } from "../terraform/initialize.ts";
import {
  type ApplyRecord,
  type EncodedSecretData,
  decode,
  hashStrings,
  encode,
  StageError,
  secretNames,
} from "../protocol.ts";
import type { SecretClient } from "../secret-client.ts";
import { holdsResources, type TerraformState } from "./state.ts";
import { Terraform } from "../terraform/terraform.ts";

const MOST_RESOURCES = 200;

/**
 * Identifies the state that the last apply or destroy left. A backend's settings cannot tell whether the state has
 * moved, since they hold credentials that change. So the state is recognised by its content, wherever it is found.
 */
interface StateRecord {
  lineage: string | undefined;
  /** Digests of some of its resources, since a migration may give a state a new lineage. */
  resources: string[];
  /** Where the state was, in words for an error message. */
  place: string;
}

/** Stores the state's identity in the Secret that records the last apply. */
export function recordState(
  terraform: Terraform,
  secrets: SecretClient,
  state: TerraformState | undefined,
): Promise<void> {
  return secrets.patch(secretNames(terraform.context.request.key).applied, {
    state: encode(createStateRecord(terraform, state)),
  });
}

/**
 * Removes a record of an empty state before an apply. An apply that is killed records nothing, and the old record would
 * then wrongly say that there is nothing to lose.
 */
export async function forgetEmptyState(
  { context }: Terraform,
  secrets: SecretClient,
  applied: EncodedSecretData,
): Promise<void> {
  if (decode<StateRecord>(applied.state)?.resources.length !== 0) return;
  await secrets.patch(secretNames(context.request.key).applied, { state: null });
}

/** Throws unless `found` is the state that the claim's last apply left. `applied` is the Secret that records that apply. */
export async function requireKnownState(
  terraform: Terraform,
  secrets: SecretClient,
  applied: EncodedSecretData,
  found: TerraformState | undefined,
): Promise<void> {
  const { step, key, claim, mayOwn } = terraform.context.request;
  const secret = `${secrets.namespace}/${secretNames(key).applied}`;
  const reset = `run \`kubactor reset ${claim}\``;
  const giveUp = `To give that state up and start from nothing, delete the Secret ${secret} and ${reset}.`;
  let known = decode<StateRecord>(applied.state);
  const last = decode<ApplyRecord>(applied.applied);
  // Only a plan runs new code. The other steps run the code of the last apply, and so use the same backend.
  if (step === "plan" && !known && last) {
    known = await recordStateOfLastApply(terraform, secrets, last).catch((error: Error) => {
      // The state has resources, so the plan may go on: a new apply is how a lost commit or credential is replaced.
      if (holdsResources(found)) return undefined;
      throw new StageError(
        "state",
        `The state is empty, and the code of the last apply cannot be run to see whether it kept its state elsewhere. ${giveUp} ${error.message}`,
      );
    });
  }
  // `init` recreates a missing state with a serial of at most 1. One with a higher serial has really been emptied.
  if (mayOwn && !last && !holdsResources(found) && (found?.serial ?? 0) <= 1) {
    throw new StageError(
      "state",
      `The claim may own infrastructure, but its state is empty and the Secret ${secret} is gone. Restore the Secrets of ${secrets.namespace}. To start from nothing instead, ${reset}.`,
    );
  }
  if (!known || known.resources.length === 0 || known.lineage === found?.lineage) return;
  const present = new Set(hashResources(found));
  if (known.resources.some((digest) => present.has(digest))) return;
  const what = holdsResources(found) ? "belongs to something else" : "is empty";
  throw new StageError(
    "state",
    `The claim's resources are in a state that was in ${known.place}, but the state in ${describeLocation(terraform)} ${what}. Undo the change of backend or workspace, or move the state with \`tofu init -migrate-state\`. ${giveUp}`,
  );
}

/** Checks out the code of an apply that recorded no state, and records the state in the backend of that code. */
async function recordStateOfLastApply(
  { tool, context }: Terraform,
  secrets: SecretClient,
  { commit, inputs, pins }: ApplyRecord,
): Promise<StateRecord> {
  const { url, token, ssh } = context.request.inputs;
  const newSource = url === inputs.url ? { url, token, ssh } : undefined;
  const request = {
    ...context.request,
    step: "recover",
    commit,
    inputs,
    pins: { lock: pins?.lock },
    newSource,
  } as const;
  const nested = context.createNested("applied", request);
  await checkOut(nested);
  const terraform = new Terraform(tool, nested);
  await initialize(terraform, secrets);
  const state = await terraform.pullState();
  await recordState(terraform, secrets, state);
  return createStateRecord(terraform, state);
}

function createStateRecord(terraform: Terraform, state: TerraformState | undefined): StateRecord {
  return {
    lineage: state?.lineage,
    resources: hashResources(state).slice(0, MOST_RESOURCES),
    place: describeLocation(terraform),
  };
}

function hashResources(state: TerraformState | undefined): string[] {
  return (state?.resources ?? [])
    .filter(({ mode }) => mode === "managed")
    .flatMap(({ module, type, name, instances = [] }) =>
      instances.map(({ index_key: index, attributes }) =>
        hashStrings(JSON.stringify([module, type, name, index, attributes?.id])).slice(0, 16),
      ),
    );
}

function describeLocation({ declarations: { backend }, context }: Terraform): string {
  const { workspace = "default", path = "." } = context.request.inputs;
  const isRemote = backend && isRemoteBackend(backend.type);
  return `the workspace ${workspace} of ${isRemote ? `the ${backend.type} backend of the folder ${path}` : "the operator's backend"}`;
}
