import type { Kube } from "kubactor";
import type { Facts } from "./facts.ts";
import { InputError } from "./input-error.ts";
import { plainVariablesOf } from "./inputs.ts";
import { type Claim, TFApplyClaim } from "./resource.ts";
import { checkedHttpUrl, sourceOf } from "./source.ts";
import { digestOf, stateSecretOf } from "./step/protocol.ts";
import { holdsResources, type State } from "./step/state.ts";
import type { Vault } from "./vault.ts";

/** Finds out what a claim with no checkpoint already owns, and takes in the state that tfc-operator kept in status. */
export async function adopt(claim: Claim, kube: Kube, vault: Vault): Promise<Facts> {
  const text = claim.status?.state;
  // Outside Applied, tfc-operator ignores the flag and leaves it set, perhaps for years.
  if (text && claim.spec.destroy && claim.status?.phase !== "Applied") {
    await kube.patch(TFApplyClaim, claim.metadata.name, { spec: { destroy: false } });
    kube.event({
      type: "Warning",
      reason: "DestroyRefused",
      message: "spec.destroy was left over from tfc-operator, and was reset.",
    });
  }
  if (text) await moveState(claim, text, kube, vault);
  if (!(await vault.exists())) return {};
  const applied = await vault.applied();
  const mayOwn = applied !== undefined || (await vault.holdsResources());
  return {
    mayOwn,
    stateNamespace: mayOwn ? vault.namespace : undefined,
    outputsSecret: applied?.inputs.outputsSecret,
    applied: applied && { url: applied.inputs.url, branch: applied.inputs.branch, commit: applied.commit },
    movedState: text && digestOf(text),
  };
}

async function moveState(claim: Claim, text: string, kube: Kube, vault: Vault): Promise<void> {
  const state = parseState(text);
  const workspace = claim.spec.workspace || undefined;
  await vault.prepare();
  const present = await vault.state(workspace);
  const sameLineage = present?.lineage === state.lineage;
  if (!sameLineage && holdsResources(present)) {
    throw new Error(
      `status.state and the Secret ${vault.namespace}/${stateSecretOf(vault.key, workspace)} hold unrelated states. Save the wrong one elsewhere and remove it.`,
    );
  }
  // A status that comes back from an old backup must not undo later applies.
  if (sameLineage && (present?.serial ?? 0) > (state.serial ?? 0)) return;
  await vault.putState(text, workspace);
  if (holdsResources(state) && !(await vault.applied())) await recordUpstreamApply(claim, kube, vault);
}

function parseState(text: string): State {
  try {
    const state: State = JSON.parse(text);
    if (typeof state.lineage === "string") return state;
  } catch {
    // The parser's own message would quote the state.
  }
  throw new Error(
    "status.state is not a Terraform state, so it is left where it is. Mend it, or save it elsewhere and remove it.",
  );
}

/** Without this record the claim is still protected, but must be planned and applied before it can be destroyed. */
async function recordUpstreamApply(claim: Claim, kube: Kube, vault: Vault): Promise<void> {
  const { spec, status = {} } = claim;
  const commit = /^\s*([0-9a-f]{40,64})\s*$/.exec(status.commit ?? "")?.[1];
  const ignore = (error: unknown): undefined => {
    if (error instanceof InputError) return undefined;
    throw error;
  };
  try {
    const url = checkedHttpUrl(status.url ?? spec.url, "status.url");
    const current = await sourceOf(claim, kube).catch(ignore);
    // A token is only ever sent to the repository that it was given for.
    const token = current?.url === url ? current.token : undefined;
    const inputs = {
      url,
      token,
      branch: status.branch,
      version: spec.version,
      variables: plainVariablesOf(spec),
      secretVariables: {},
    };
    // tfc-operator ran the root of the repository, in the default workspace.
    if (commit && !spec.path && !spec.workspace) await vault.recordApplied({ commit, inputs });
  } catch (error) {
    ignore(error);
  }
}
