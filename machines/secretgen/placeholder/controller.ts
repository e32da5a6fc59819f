import { isDeepStrictEqual } from "node:util";
import { type Controller, type Dependents, defineController, Namespace, Secret } from "kubactor";
import { ALL_SECRETS, type SecretReader } from "../secrets.ts";
import { isOpenEnded, getListedNamespaces, reaches } from "../sharing/offers.ts";
import { SecretExport } from "../sharing/resources.ts";
import { DOCKER_TYPE } from "./docker-config.ts";
import { machine } from "./machine.ts";
import { createTasks, hasPlaceholderAnnotation } from "./tasks.ts";

/**
 * Whether the Secret is to be filled. A SecretImport or SecretTemplate may copy the annotation to its own Secret, but
 * that is no placeholder: its owner would undo each fill.
 */
function isPlaceholder(secret: Secret): boolean {
  const { ownerReferences = [] } = secret.metadata;
  const isManaged = ownerReferences.some(
    ({ controller, apiVersion }) => controller && apiVersion === SecretExport.apiVersion,
  );
  return hasPlaceholderAnnotation(secret) && !isManaged;
}

function listReachedPlaceholders(
  secretExport: SecretExport,
  placeholders: { list(namespace?: string): Secret[] },
  watched: Dependents,
): Secret[] {
  const candidates = isOpenEnded(secretExport)
    ? placeholders.list()
    : [...getListedNamespaces(secretExport)].flatMap((name) => placeholders.list(name));
  return candidates.filter(({ metadata: { namespace = "" } }) =>
    reaches(secretExport, namespace, watched.get(Namespace, namespace)),
  );
}

/** Creates the controller that fills placeholder Secrets with the registry logins exported to their namespace. */
export function createPlaceholderController(reader: SecretReader): Controller {
  /** A Secret's metadata does not include its type, so any Secret may be a docker config until it has been read. */
  const mayBeLogin = (secret: Secret | undefined): boolean =>
    secret !== undefined && (reader.getIfRead(secret)?.type ?? DOCKER_TYPE) === DOCKER_TYPE;

  return defineController({
    name: "placeholder.secretgen.carvel.dev",
    resource: Secret,
    machine: machine.provide({ actors: createTasks(reader) }),
    checkpoint: "memory",
    clusterOnly: true,
    metadataOnly: true,
    filter: isPlaceholder,
    rights: [{ resource: Secret, verbs: ["patch"] }],
    fingerprint: ({ metadata }) => metadata.resourceVersion,
    watches: [
      {
        resource: SecretExport,
        refs: (placeholder) => [placeholder],
        map({ previous, current, object }, placeholders, watched) {
          const terms = [previous, current].map(
            (one) => one && [one.spec, one.metadata.annotations, one.metadata.deletionTimestamp],
          );
          const source = watched.get(Secret, object.metadata.name, object.metadata.namespace);
          // A missing Secret does not skip the change. If the export and the Secret are deleted together, the Secret's
          // watch no longer finds the export, and so cannot tell which placeholders it reached.
          if (isDeepStrictEqual(terms[0], terms[1]) || (source && !mayBeLogin(source))) return [];
          return [previous, current].flatMap((one) => (one ? listReachedPlaceholders(one, placeholders, watched) : []));
        },
      },
      {
        ...ALL_SECRETS,
        map({ previous, object }, placeholders, watched) {
          const secretExport = watched.get(SecretExport, object.metadata.name, object.metadata.namespace);
          return secretExport && mayBeLogin(previous ?? object)
            ? listReachedPlaceholders(secretExport, placeholders, watched)
            : [];
        },
      },
      { resource: Namespace, refs: ({ metadata }) => [metadata.namespace] },
    ],
  });
}
