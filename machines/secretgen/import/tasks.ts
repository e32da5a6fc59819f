import { type Dependents, Namespace, Secret } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { rethrowWithPrefix, replaceSecret, type SecretReader, pickCopyable } from "../secrets.ts";
import { type Offer, findOffer, reaches, throwIfInvalid } from "../sharing/offers.ts";
import { SecretExport, SecretImport } from "../sharing/resources.ts";

export type SecretImportTasks = {
  copy: PromiseActorLogic<void, Offer | undefined>;
  withdraw: PromiseActorLogic<void, undefined>;
};

export const NO_MATCH = "No matching export/secret";
const TOKEN = "kubernetes.io/service-account-token";

export function findImportOffer({
  resource,
  dependents,
}: {
  resource: SecretImport;
  dependents: Dependents;
}): Offer | undefined {
  const { name, namespace = "" } = resource.metadata;
  const { fromNamespace } = resource.spec;
  return fromNamespace
    ? findOffer(namespace, dependents.get(SecretExport, name, fromNamespace), dependents)
    : undefined;
}

/** Creates the tasks that copy an exported Secret, and that delete the copy. */
export function createTasks(reader: SecretReader): SecretImportTasks {
  return {
    copy: SecretImport.task(async ({ resource: { metadata }, kube }, offer: Offer | undefined): Promise<void> => {
      const source = offer && (await reader.read(kube, offer.source));
      if (!source) throw new Error(NO_MATCH);
      const exists = await kube.get(Secret, metadata.name).catch(rethrowWithPrefix("Getting imported secret"));
      await replaceSecret(kube, metadata.name, {
        // Kubernetes would treat a token Secret as that of a local ServiceAccount, and rewrite or delete it.
        type: source.type === TOKEN ? "Opaque" : (source.type ?? "Opaque"),
        data: source.data ?? {},
        labels: pickCopyable(metadata.labels),
        annotations: pickCopyable(metadata.annotations),
      }).catch(rethrowWithPrefix(exists ? "Updating imported secret" : "Creating imported secret"));
    }),

    withdraw: SecretImport.task(async ({ resource: { metadata, spec }, kube }): Promise<void> => {
      const { name, namespace = "" } = metadata;
      const from = spec.fromNamespace ?? "";
      // These reads come from the caches, unless the controller serves one namespace and so cannot see the export.
      const secretExport = /^[a-z0-9-]+$/.test(from) ? await kube.get(SecretExport, name, from) : undefined;
      if (
        secretExport &&
        reaches(secretExport, namespace, await kube.get(Namespace, namespace)) &&
        (await kube.get(Secret, name, from))
      ) {
        throw new Error(
          `The SecretExport in ${from} is valid, but the controller's watch has not seen it yet. If the controller serves only one namespace, run it for all namespaces`,
        );
      }
      await kube.delete(Secret, name).catch(rethrowWithPrefix("Deleting associated secret"));
      throwIfInvalid(from ? [] : ["Validating 'spec.fromNamespace': Expected to be non-empty"]);
    }),
  };
}
