import { isDeepStrictEqual } from "node:util";
import { type Controller, defineController, type KubeObject, Namespace, Secret, ServiceAccount } from "kubactor";
import { machine as certificate } from "./certificate/machine.ts";
import { Certificate } from "./certificate/resource.ts";
import { createTasks as certificateTasks } from "./certificate/tasks.ts";
import { exporter } from "./export.ts";
import { createKeyMaker } from "./generators/keys.ts";
import { machine as generator } from "./generators/machine.ts";
import { Password, RSAKey, SSHKey } from "./generators/resources.ts";
import { createTasks as generatorTasks } from "./generators/tasks.ts";
import { machine as importer } from "./import/machine.ts";
import { createTasks as importTasks } from "./import/tasks.ts";
import { createPlaceholderController } from "./placeholder/controller.ts";
import { ALL_SECRETS, SecretReader, pickCopyable } from "./secrets.ts";
import { SecretExport, SecretImport } from "./sharing/resources.ts";
import { projection } from "./status.ts";
import { isPlain } from "./template/expand.ts";
import { machine as template } from "./template/machine.ts";
import { SecretTemplate } from "./template/resource.ts";
import { isSecret, createTasks as templateTasks } from "./template/tasks.ts";

/** Labels and annotations count as a change, because they are copied to the Secret but do not raise the generation. */
function fingerprint({ metadata }: KubeObject): unknown {
  return [metadata.generation, pickCopyable(metadata.labels), pickCopyable(metadata.annotations)];
}

/** Creates the controllers of all of secretgen's kinds, and the one that fills placeholder Secrets. */
export function createControllers({ requireAccountConsent }: { requireAccountConsent: boolean }): Controller[] {
  const makeKey = createKeyMaker();
  const reader = new SecretReader();
  const { password, rsaKey, sshKey } = generatorTasks(makeKey);
  const owns: [typeof Secret] = [Secret];
  // The Secret of a resource's own name concerns it, whether or not it owns that Secret.
  const ownSecret = { ...ALL_SECRETS, refs: ({ metadata }: KubeObject): string[] => [metadata.name] };
  const exported = ({ metadata, spec }: SecretImport): { name: string; namespace: string }[] =>
    spec.fromNamespace ? [{ name: metadata.name, namespace: spec.fromNamespace }] : [];

  return [
    defineController({
      resource: Password,
      machine: generator.provide({ actors: password }),
      owns,
      watches: [ownSecret],
      recheck: "changed",
      fingerprint,
      projection,
      clusterOnly: true,
    }),
    defineController({
      resource: RSAKey,
      machine: generator.provide({ actors: rsaKey }),
      owns,
      watches: [ownSecret],
      recheck: "changed",
      fingerprint,
      projection,
      clusterOnly: true,
    }),
    defineController({
      resource: SSHKey,
      machine: generator.provide({ actors: sshKey }),
      owns,
      watches: [ownSecret],
      recheck: "changed",
      fingerprint,
      projection,
      clusterOnly: true,
    }),
    defineController({
      resource: Certificate,
      machine: certificate.provide({ actors: certificateTasks(makeKey) }),
      owns,
      watches: [{ ...ALL_SECRETS, refs: ({ metadata, spec }) => [metadata.name, spec.caRef?.name] }],
      fingerprint,
      projection,
      clusterOnly: true,
    }),
    exporter,
    defineController({
      resource: SecretImport,
      machine: importer.provide({ actors: importTasks(reader) }),
      owns,
      watches: [
        { ...ALL_SECRETS, refs: (resource) => [resource.metadata.name, ...exported(resource)] },
        {
          resource: SecretExport,
          refs: exported,
          when: ({ previous, current }) => !isDeepStrictEqual(previous?.spec, current?.spec),
        },
        { resource: Namespace, refs: ({ metadata }) => [metadata.namespace], when: () => false },
      ],
      fingerprint,
      projection,
      clusterOnly: true,
    }),
    createPlaceholderController(reader),
    defineController({
      resource: SecretTemplate,
      machine: template.provide({ actors: templateTasks(requireAccountConsent) }),
      owns,
      watches: [
        {
          ...ALL_SECRETS,
          refs: ({ metadata, spec }) => [
            metadata.name,
            ...spec.inputResources.flatMap(({ ref }) => (isSecret(ref) && isPlain(ref.name) ? ref.name : [])),
          ],
        },
      ],
      projection,
      clusterOnly: true,
      rights: [
        { resource: ServiceAccount, subresource: "token", verbs: ["create"] },
        { resource: ServiceAccount, verbs: requireAccountConsent ? ["get"] : [] },
      ],
      // `status.secret` stays after a later failure, as the Secret itself does.
      status: ({ rendered, resource }) => (rendered ? { secret: { name: resource.metadata.name } } : {}),
    }),
  ];
}
