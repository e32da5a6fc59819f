import type { Resource } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import {
  createSecret,
  type GeneratedSecretContext,
  inspectSecret,
  findSecret,
  type GeneratorResource,
  type GeneratedValues,
  type SecretTaskInput,
  replaceValues,
} from "./generated-secret.ts";
import { type KeyMaker, exportPrivatePem } from "./keys.ts";
import { syncMetadata } from "./metadata.ts";
import { generatePassword } from "./password.ts";
import { Password, RSAKey, SSHKey } from "./resources.ts";
import type { SecretDefaults } from "./secret-template.ts";
import { encodeSshKeys } from "./ssh.ts";

export type GeneratorTasks = {
  ensureSecret: PromiseActorLogic<GeneratedSecretContext, GeneratedSecretContext>;
  rotate: PromiseActorLogic<void, SecretTaskInput>;
};

const RSA_BITS = 2048;

/** Creates the tasks of the shared chart for each of Password, RSAKey and SSHKey. */
export function createTasks(makeKey: KeyMaker): Record<"password" | "rsaKey" | "sshKey", GeneratorTasks> {
  return {
    password: createKindTasks(
      Password,
      { type: "kubernetes.io/basic-auth", stringData: { password: "$(value)" } },
      async ({ spec }) => ({
        value: generatePassword(spec),
      }),
    ),
    rsaKey: createKindTasks(
      RSAKey,
      { type: "Opaque", stringData: { "pub.pem": "$(publicKey)", "key.pem": "$(privateKey)" } },
      async ({ spec }, signal) => {
        const { publicKey, privateKey } = await makeKey(spec.keyAlgorithm, RSA_BITS, signal);
        return {
          publicKey: publicKey.export({ type: "spki", format: "pem" }) as string,
          privateKey: exportPrivatePem(privateKey),
        };
      },
    ),
    sshKey: createKindTasks(
      SSHKey,
      {
        type: "kubernetes.io/ssh-auth",
        stringData: { "ssh-privatekey": "$(privateKey)", "ssh-authorizedkey": "$(authorizedKey)" },
      },
      async ({ spec }, signal) => encodeSshKeys((await makeKey(spec.keyAlgorithm, RSA_BITS, signal)).privateKey),
    ),
  };
}

function createKindTasks<T extends GeneratorResource>(
  kind: Pick<Resource<T>, "task">,
  defaults: SecretDefaults,
  generate: (resource: T, signal: AbortSignal) => Promise<GeneratedValues["values"]>,
): GeneratorTasks {
  return {
    ensureSecret: kind.task(
      async (args, before: GeneratedSecretContext): Promise<GeneratedSecretContext> => {
        const { resource, signal } = args;
        const found =
          (await findSecret(args)) ??
          (await createSecret(args, { defaults, ...before }, { values: await generate(resource, signal) }));
        const { secret, copied } = await syncMetadata(args.kube, resource, found, before.copied);
        return { ...inspectSecret(resource, secret, defaults, before), copied };
      },
      { examples: { generated: {}, "a key is lost": { lost: Object.keys(defaults.stringData) } } },
    ),
    rotate: kind.task(async (args, input: SecretTaskInput): Promise<void> => {
      const make = async (): Promise<GeneratedValues> => ({ values: await generate(args.resource, args.signal) });
      await replaceValues(args, await findSecret(args), { defaults, ...input }, make);
    }),
  };
}
