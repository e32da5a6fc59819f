import { checkOut } from "./git.ts";
import { initialize } from "./initialize.ts";
import { type Applied, type Data, decode, digestOf, encode, StageError, secretsOf } from "./protocol.ts";
import type { Secrets } from "./secrets.ts";
import { holdsResources, type State } from "./state.ts";
import { Terraform } from "./terraform.ts";

const MOST_RESOURCES = 200;

/**
 * What the last apply or destroy left in the state. A backend's settings cannot tell whether the state has moved, since
 * they hold credentials that change. So the state itself is recognised, wherever it is found.
 */
interface StateRecord {
  lineage: string | undefined;
  /** Digests of some of its resources, since a migration may give a state a new lineage. */
  resources: string[];
  /** Where it was, in words. */
  place: string;
}

/** Notes the state beside the record of the last apply. */
export function recordState(terraform: Terraform, secrets: Secrets, state: State | undefined): Promise<void> {
  return secrets.patch(secretsOf(terraform.workshop.order.key).applied, { state: encode(recordOf(terraform, state)) });
}

/** An apply that is killed records nothing, and must not leave behind a note that there is nothing to lose. */
export async function forgetEmptyState({ workshop }: Terraform, secrets: Secrets, applied: Data): Promise<void> {
  if (decode<StateRecord>(applied.state)?.resources.length !== 0) return;
  await secrets.patch(secretsOf(workshop.order.key).applied, { state: null });
}

/** Throws unless `found` is the state that the claim's last apply left. `applied` is the Secret that records that apply. */
export async function requireKnownState(
  terraform: Terraform,
  secrets: Secrets,
  applied: Data,
  found: State | undefined,
): Promise<void> {
  const { step, key, claim, mayOwn } = terraform.workshop.order;
  const secret = `${secrets.namespace}/${secretsOf(key).applied}`;
  const reset = `run \`kubactor reset ${claim}\``;
  const giveUp = `To give that state up and start from nothing, delete the Secret ${secret} and ${reset}.`;
  let known = decode<StateRecord>(applied.state);
  // The other steps run the code of the last apply, and so look where it did.
  const last = decode<Applied>(applied.applied);
  // The other steps run the code of the last apply, and so look where it did.
  if (step === "plan" && !known && last) {
    known = await lookAtLastApply(terraform, secrets, last).catch((error: Error) => {
      // Planning and applying again is the very remedy for a commit or credentials that are gone.
      if (holdsResources(found)) return undefined;
      throw new StageError(
        "state",
        `The state is empty, and the code of the last apply cannot be run to see whether it kept its state elsewhere. ${giveUp} ${error.message}`,
      );
    });
  }
  // `init` makes a missing state anew. One with a later serial has really been emptied.
  if (mayOwn && !last && !holdsResources(found) && (found?.serial ?? 0) <= 1) {
    throw new StageError(
      "state",
      `The claim may own infrastructure, but its state is empty and the Secret ${secret} is gone. Restore the Secrets of ${secrets.namespace}. To start from nothing instead, ${reset}.`,
    );
  }
  if (!known || known.resources.length === 0 || known.lineage === found?.lineage) return;
  const present = new Set(digestsOf(found));
  if (known.resources.some((digest) => present.has(digest))) return;
  const what = holdsResources(found) ? "belongs to something else" : "is empty";
  throw new StageError(
    "state",
    `The claim's resources are in a state that was in ${known.place}, but the state in ${placeOf(terraform)} ${what}. Undo the change of backend or workspace, or move the state with \`tofu init -migrate-state\`. ${giveUp}`,
  );
}

/** For an apply that left no note: checks its code out, to see what the state holds where that code keeps it. */
async function lookAtLastApply(
  { tool, workshop }: Terraform,
  secrets: Secrets,
  { commit, inputs, pins }: Applied,
): Promise<StateRecord> {
  const { url, token, ssh } = workshop.order.inputs;
  const newSource = url === inputs.url ? { url, token, ssh } : undefined;
  const order = { ...workshop.order, step: "recover", commit, inputs, pins: { lock: pins?.lock }, newSource } as const;
  const nested = workshop.nested("applied", order);
  await checkOut(nested);
  const terraform = new Terraform(tool, nested);
  await initialize(terraform, secrets);
  const state = await terraform.pullState();
  await recordState(terraform, secrets, state);
  return recordOf(terraform, state);
}

function recordOf(terraform: Terraform, state: State | undefined): StateRecord {
  return { lineage: state?.lineage, resources: digestsOf(state).slice(0, MOST_RESOURCES), place: placeOf(terraform) };
}

function digestsOf(state: State | undefined): string[] {
  return (state?.resources ?? [])
    .filter(({ mode }) => mode === "managed")
    .flatMap(({ module, type, name, instances = [] }) =>
      instances.map(({ index_key: index, attributes }) =>
        digestOf(JSON.stringify([module, type, name, index, attributes?.id])).slice(0, 16),
      ),
    );
}

function placeOf({ declarations: { backend }, workshop }: Terraform): string {
  const { workspace = "default", path = "." } = workshop.order.inputs;
  const isOwn = backend && !["local", "inmem"].includes(backend.type);
  return `the workspace ${workspace} of ${isOwn ? `the ${backend.type} backend of the folder ${path}` : "the operator's backend"}`;
}
