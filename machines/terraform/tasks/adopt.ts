import type { Kube } from "kubactor";
import type { ClaimContext } from "../context.ts";
import { InputError } from "./input-error.ts";
import { parsePlainVariables } from "./inputs.ts";
import { type Claim, TFApplyClaim } from "../resource.ts";
import { checkHttpUrl, readSource } from "./source.ts";
import { hashStrings, stateSecretName } from "../step/protocol.ts";
import { holdsResources, type TerraformState } from "../step/state/state.ts";
import type { StateStore } from "./state-store.ts";

/**
 * Finds out what a claim with no checkpoint already owns. If tfc-operator, which this operator replaces, left Terraform
 * state in `status.state`, that state is first copied into a Secret.
 */
export async function adopt(claim: Claim, kube: Kube, store: StateStore): Promise<ClaimContext> {
  const text = claim.status?.state;
  // tfc-operator ignores spec.destroy outside the phase Applied and leaves it set, so it may be years old.
  if (text && claim.spec.destroy && claim.status?.phase !== "Applied") {
    await kube.patch(TFApplyClaim, claim.metadata.name, { spec: { destroy: false } });
    kube.event({
      type: "Warning",
      reason: "DestroyRefused",
      message: "spec.destroy was left over from tfc-operator, and was reset.",
    });
  }
  if (text) await moveState(claim, text, kube, store);
  if (!(await store.exists())) return {};
  const applied = await store.readLastApply();
  const mayOwn = applied !== undefined || (await store.holdsResources());
  return {
    mayOwn,
    stateNamespace: mayOwn ? store.namespace : undefined,
    outputsSecret: applied?.inputs.outputsSecretName,
    applied: applied && { url: applied.inputs.url, branch: applied.inputs.branch, commit: applied.commit },
    movedState: text && hashStrings(text),
  };
}

async function moveState(claim: Claim, text: string, kube: Kube, store: StateStore): Promise<void> {
  const state = parseStatusState(text);
  const workspace = claim.spec.workspace || undefined;
  await store.prepare();
  const present = await store.readState(workspace);
  const sameLineage = present?.lineage === state.lineage;
  if (!sameLineage && holdsResources(present)) {
    throw new Error(
      `status.state and the Secret ${store.namespace}/${stateSecretName(store.key, workspace)} hold unrelated states. Save the wrong one elsewhere and remove it.`,
    );
  }
  // A status that comes back from an old backup must not undo later applies.
  if (sameLineage && (present?.serial ?? 0) > (state.serial ?? 0)) return;
  await store.putState(text, workspace);
  if (holdsResources(state) && !(await store.readLastApply())) await recordUpstreamApply(claim, kube, store);
}

function parseStatusState(text: string): TerraformState {
  try {
    const state: TerraformState = JSON.parse(text);
    if (typeof state.lineage === "string") return state;
  } catch {
    // The parser's own message would quote the state.
  }
  throw new Error(
    "status.state is not a Terraform state, so it is left where it is. Mend it, or save it elsewhere and remove it.",
  );
}

/**
 * Records the apply that tfc-operator ran, if status says enough about it. Without this record the claim is still
 * protected from deletion, but it must be planned and applied before it can be destroyed.
 */
async function recordUpstreamApply(claim: Claim, kube: Kube, store: StateStore): Promise<void> {
  const { spec, status = {} } = claim;
  const commit = /^\s*([0-9a-f]{40,64})\s*$/.exec(status.commit ?? "")?.[1];
  const ignore = (error: unknown): undefined => {
    if (error instanceof InputError) return undefined;
    throw error;
  };
  try {
    const url = checkHttpUrl(status.url ?? spec.url, "status.url");
    const current = await readSource(claim, kube).catch(ignore);
    // A token is only ever sent to the repository that it was given for.
    const token = current?.url === url ? current.token : undefined;
    const inputs = {
      url,
      token,
      branch: status.branch,
      version: spec.version,
      variables: parsePlainVariables(spec),
      secretVariables: {},
    };
    // tfc-operator ran the root of the repository, in the default workspace.
    if (commit && !spec.path && !spec.workspace) await store.recordApplied({ commit, inputs });
  } catch (error) {
    ignore(error);
  }
}
