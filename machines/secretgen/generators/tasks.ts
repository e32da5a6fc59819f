import type { Resource } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import {
  createSecret,
  type Facts,
  factsOf,
  findSecret,
  type Generator,
  type Made,
  type Moment,
  replaceValues,
} from "./generated.ts";
import { type KeyMaker, privatePem } from "./keys.ts";
import { syncMetadata } from "./metadata.ts";
import { generatePassword } from "./password.ts";
import { Password, RSAKey, SSHKey } from "./resources.ts";
import type { Defaults } from "./secret-template.ts";
import { sshKeysOf } from "./ssh.ts";

export type Tasks = {
  ensureSecret: PromiseActorLogic<Facts, Facts>;
  rotate: PromiseActorLogic<void, Moment>;
};

const RSA_BITS = 2048;

/** Creates the tasks of the shared chart for each of Password, RSAKey and SSHKey. */
export function createTasks(makeKey: KeyMaker): Record<"password" | "rsaKey" | "sshKey", Tasks> {
  return {
    password: tasksOf(
      Password,
      { type: "kubernetes.io/basic-auth", stringData: { password: "$(value)" } },
      async ({ spec }) => ({
        value: generatePassword(spec),
      }),
    ),
    rsaKey: tasksOf(
      RSAKey,
      { type: "Opaque", stringData: { "pub.pem": "$(publicKey)", "key.pem": "$(privateKey)" } },
      async ({ spec }, signal) => {
        const { publicKey, privateKey } = await makeKey(spec.keyAlgorithm, RSA_BITS, signal);
        return {
          publicKey: publicKey.export({ type: "spki", format: "pem" }) as string,
          privateKey: privatePem(privateKey),
        };
      },
    ),
    sshKey: tasksOf(
      SSHKey,
      {
        type: "kubernetes.io/ssh-auth",
        stringData: { "ssh-privatekey": "$(privateKey)", "ssh-authorizedkey": "$(authorizedKey)" },
      },
      async ({ spec }, signal) => sshKeysOf((await makeKey(spec.keyAlgorithm, RSA_BITS, signal)).privateKey),
    ),
  };
}

function tasksOf<T extends Generator>(
  kind: Pick<Resource<T>, "task">,
  defaults: Defaults,
  generate: (resource: T, signal: AbortSignal) => Promise<Made["values"]>,
): Tasks {
  return {
    ensureSecret: kind.task(
      async (args, before: Facts): Promise<Facts> => {
        const { resource, signal } = args;
        const found =
          (await findSecret(args)) ??
          (await createSecret(args, { defaults, ...before }, { values: await generate(resource, signal) }));
        const { secret, copied } = await syncMetadata(args.kube, resource, found, before.copied);
        return { ...factsOf(resource, secret, defaults, before), copied };
      },
      { examples: { generated: {}, "a key is lost": { lost: Object.keys(defaults.stringData) } } },
    ),
    rotate: kind.task(async (args, moment: Moment): Promise<void> => {
      const make = async (): Promise<Made> => ({ values: await generate(args.resource, args.signal) });
      await replaceValues(args, await findSecret(args), { defaults, ...moment }, make);
    }),
  };
}
