import { type Dependents, Namespace, Secret } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { prefixed, replaceSecret, type SecretReader, transferable } from "../secrets.ts";
import { type Offer, offerTo, reaches, refuse } from "../sharing/offers.ts";
import { SecretExport, SecretImport } from "../sharing/resources.ts";

export type Tasks = {
  copy: PromiseActorLogic<void, Offer | undefined>;
  withdraw: PromiseActorLogic<void, undefined>;
};

export const NO_MATCH = "No matching export/secret";
const TOKEN = "kubernetes.io/service-account-token";

export function offerFor({
  resource,
  dependents,
}: {
  resource: SecretImport;
  dependents: Dependents;
}): Offer | undefined {
  const { name, namespace = "" } = resource.metadata;
  const { fromNamespace } = resource.spec;
  return fromNamespace ? offerTo(namespace, dependents.get(SecretExport, name, fromNamespace), dependents) : undefined;
}

/** Creates the tasks that copy an exported Secret, and that delete the copy. */
export function createTasks(reader: SecretReader): Tasks {
  return {
    copy: SecretImport.task(async ({ resource: { metadata }, kube }, offer: Offer | undefined): Promise<void> => {
      const source = offer && (await reader.read(kube, offer.source));
      if (!source) throw new Error(NO_MATCH);
      const exists = await kube.get(Secret, metadata.name).catch(prefixed("Getting imported secret"));
      await replaceSecret(kube, metadata.name, {
        // Kubernetes would treat a token Secret as that of a local ServiceAccount, and rewrite or delete it.
        type: source.type === TOKEN ? "Opaque" : (source.type ?? "Opaque"),
        data: source.data ?? {},
        labels: transferable(metadata.labels),
        annotations: transferable(metadata.annotations),
      }).catch(prefixed(exists ? "Updating imported secret" : "Creating imported secret"));
    }),

    withdraw: SecretImport.task(async ({ resource: { metadata, spec }, kube }): Promise<void> => {
      const { name, namespace = "" } = metadata;
      const from = spec.fromNamespace ?? "";
      // These reads come from the caches, unless the controller serves one namespace and so cannot see the export.
      const by = /^[a-z0-9-]+$/.test(from) ? await kube.get(SecretExport, name, from) : undefined;
      if (by && reaches(by, namespace, await kube.get(Namespace, namespace)) && (await kube.get(Secret, name, from))) {
        throw new Error(
          `The export in ${from} is valid, but not yet seen. A controller for one namespace never sees it`,
        );
      }
      await kube.delete(Secret, name).catch(prefixed("Deleting associated secret"));
      refuse(from ? [] : ["Validating 'spec.fromNamespace': Expected to be non-empty"]);
    }),
  };
}
