import { explainError } from "../../kube/errors.ts";
import { resetObject, resetObjects } from "../../remote/reset.ts";
import { ResourceClient } from "../../remote/resource-client.ts";
import type { LabelSelector } from "../../resource/object.ts";
import { formatSelector } from "../../resource/selector.ts";
import { type ConnectionFlags, connectToKind, resolveTarget } from "../target.ts";
import { print } from "../terminal.ts";

interface ResetFlags extends ConnectionFlags {
  all?: boolean;
  allNamespaces?: boolean;
  selector?: LabelSelector;
  dryRun?: boolean;
}

/** `kubactor reset`: drops the checkpoints of resources, so that their machines start from their initial state. */
export async function reset(target: string, flags: ResetFlags): Promise<void> {
  const { all, allNamespaces, selector, namespace } = flags;
  // A variable that is not set, as in -l "$LABELS", must not reset every object.
  if (selector && !formatSelector(selector)) {
    throw new Error("The selector is empty. To reset every object, use --all.");
  }
  if (all && selector) throw new Error("Give either --all or --selector, not both.");
  if (allNamespaces && namespace) throw new Error("Give either --all-namespaces or --namespace, not both.");
  if (all || selector) return resetMany(target, flags);
  if (allNamespaces) throw new Error("--all-namespaces needs --all or --selector.");

  const { resources, name } = await resolveTarget(target, flags);
  const what = resources.nameOf(name);
  if (!(await resetObject(resources, name, flags))) print(`${what} has no checkpoint.`);
  else if (flags.dryRun) print(`Would drop the checkpoint of ${what}.`);
  else print(`Dropped the checkpoint of ${what}. Its machine starts from its initial state.`);
}

async function resetMany(target: string, flags: ResetFlags): Promise<void> {
  if (target.includes("/")) {
    throw new Error(`With ${flags.all ? "--all" : "--selector"}, give the kind alone, not "${target}".`);
  }
  const { client, kind, namespace } = await connectToKind(target, flags);
  const resources = new ResourceClient(client, kind, flags.allNamespaces ? undefined : namespace);
  const verb = flags.dryRun ? "Would drop" : "Dropped";
  const counts = { dropped: 0, skipped: 0, failed: 0 };
  await resetObjects(resources, flags, (result) => {
    counts[result.outcome]++;
    if (result.outcome === "dropped") print(`${verb} the checkpoint of ${result.what}.`);
    if (result.outcome === "failed") print(`Cannot reset ${result.what}: ${explainError(result.error)}`);
  });
  const total = counts.dropped + counts.skipped + counts.failed;
  const where = resources.namespace ? ` in the namespace ${resources.namespace}` : "";
  if (total === 0) return print(`Found no ${kind.kind}${flags.selector ? " with those labels" : ""}${where}.`);
  print(`${verb} the checkpoints of ${counts.dropped} of ${total} objects${where}.`);
  if (counts.failed > 0) {
    throw new Error(`${counts.failed} of ${total} objects could not be reset. See the causes above.`);
  }
}
