import { buildManifests } from "../deploy/build-manifests.ts";
import { type Deployable, formatDefaultName, readDeployable, readDeployedOptions } from "../deploy/deployable.ts";
import { guessPlural, lacksRightToGrant } from "../deploy/rbac.ts";
import { computeHeapLimit } from "../deploy/resources.ts";
import { readChoices } from "../deploy/settings.ts";
import { formatImage } from "../flags/image-reference.ts";
import type { ManifestsFlags } from "../flags/manifests.ts";
import { writeFlags } from "../flags/operator.ts";
import { formatYaml } from "../format-objects.ts";
import type { LoadedModule } from "../load.ts";

/**
 * `kubactor manifests`: prints everything that deploys the controllers: CRDs, admission policies, RBAC and the
 * workload. With `--helm`, it writes the same as a chart.
 */
export async function manifests(modules: readonly LoadedModule[], given: ManifestsFlags): Promise<void> {
  const { namespace, helm: folder, memoryLimit } = given;
  if (!namespace && !folder) throw new Error("Give the namespace in which it runs with -n, or --helm DIR for a chart.");
  const choices = readChoices(given);
  const imageReference = formatImage(given.image);
  const flags = { ...readDeployedOptions(modules, imageReference), ...given };
  const deployable = await readDeployable(modules, flags);
  const name = given.name ?? formatDefaultName(deployable);
  warnOfDoubtfulRights(deployable);
  if (folder) {
    const { writeChart } = await import("../deploy/helm/write-chart.ts");
    return writeChart(folder, deployable, { name, choices, given });
  }
  const built = buildManifests(deployable, {
    name,
    namespace: namespace as string,
    choices,
    imageReference,
    heapLimit: memoryLimit ? computeHeapLimit(memoryLimit) : 0,
    optionArgs: modules.flatMap(({ operator }) => (operator.options ? writeFlags(operator.options, flags) : [])),
    managedBy: "kubactor",
  });
  process.stdout.write(formatYaml(Object.values(built).flat()));
}

function warnOfDoubtfulRights({ rights, flags }: Deployable): void {
  const guessed = rights.flatMap(({ resource }) =>
    resource.location ? [] : `${guessPlural(resource)} for ${resource.kind}`,
  );
  if (guessed.length > 0) {
    console.error(
      `Some kinds have no known plural or scope, so the roles treat them as namespaced and guess their plurals: ${[...new Set(guessed)].join(", ")}. Check the roles, or give each kind its plural and scope with externalResource.`,
    );
  }
  if (!flags.bindRole && lacksRightToGrant(rights)) {
    console.error(
      "The controller creates roles or bindings, and Kubernetes lets it grant only rights that it holds itself. Give it those rights, in its `rights` option or with --bind-role, or else give it the verbs escalate and bind on the roles.",
    );
  }
}
