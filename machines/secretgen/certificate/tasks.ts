import { X509Certificate } from "node:crypto";
import { messageOf, Secret, type TaskArgs, TerminalError } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { createSecret, findSecret, type Made, type Moment, replaceValues } from "../generators/generated.ts";
import { algorithmOf, type KeyMaker, privatePem } from "../generators/keys.ts";
import { syncMetadata } from "../generators/metadata.ts";
import { CA_ANNOTATION, DEFAULTS, examine, type Finding, isRespecified, type Need, vouchesFor } from "./examine.ts";
import { attempt, type Identity, identityIn } from "./pem.ts";
import { INPUTS_ANNOTATION, inputsOf, namesAnother, requestOf } from "./request.ts";
import { Certificate } from "./resource.ts";

export type Tasks = {
  inspect: PromiseActorLogic<Finding, Moment>;
} & Record<Need, PromiseActorLogic<void, Moment>>;

const RSA_BITS = 3072;

export function caMissing(name: string | undefined): string {
  return `secrets "${name}" not found`;
}

/** Creates the tasks that inspect, issue, renew and rotate a Certificate's Secret. */
export function createTasks(makeKey: KeyMaker): Tasks {
  /** Makes a certificate and its key. A CA that is `renewed` keeps its key, so that what it has signed stays valid. */
  const make = async (args: TaskArgs<Certificate>, from: number, renewed?: Secret): Promise<Made> => {
    const { resource, signal } = args;
    const { keyAlgorithm = "RSA" } = resource.spec;
    const request = requestOf(resource);
    const issuer = await issuerOf(args);
    const former = request.isCA && renewed ? attempt(() => identityIn(renewed)) : undefined;
    const respecified = former && renewed && isRespecified(resource, renewed, former.certificate);
    const keeps = former?.certificate.ca && !(respecified && algorithmOf(former.key) !== keyAlgorithm);
    const key = keeps ? former.key : (await makeKey(keyAlgorithm, RSA_BITS, signal)).privateKey;
    const isRenamed = respecified && namesAnother(resource, renewed.metadata.annotations?.[INPUTS_ANNOTATION]);
    const predecessor = keeps && !isRenamed ? former.certificate : undefined;
    const certificate = await (await import("./sign.ts")).sign({ request, key, issuer, predecessor, from });
    // The next inspection would otherwise find that the CA did not sign it, and reissue it without end.
    if (renewed && issuer && !vouchesFor(issuer.certificate, new X509Certificate(certificate))) {
      throw new TerminalError(
        `The CA in the Secret ${resource.spec.caRef?.name} does not vouch for what its key signs. Replace the CA`,
      );
    }
    return {
      values: { certificate, privateKey: privatePem(key) },
      annotations: { [INPUTS_ANNOTATION]: inputsOf(resource), [CA_ANNOTATION]: resource.spec.caRef?.name ?? "" },
    };
  };

  return {
    inspect: Certificate.task(
      async (args, before: Moment): Promise<Finding> => {
        const found = await findSecret(args);
        if (found) {
          const { secret, copied } = await syncMetadata(args.kube, args.resource, found, before.copied);
          const { need, facts } = await examine(args, secret, before);
          return { need, facts: { ...facts, copied } };
        }
        requestOf(args.resource);
        return { need: "issue", facts: {} };
      },
      {
        examples: {
          "no Secret": { need: "issue", facts: {} },
          valid: { facts: {} },
          expiring: { need: "renew", facts: {} },
          expired: { facts: { expired: "The certificate has expired, and is not renewed" } },
        },
      },
    ),
    issue: Certificate.task(async (args, moment: Moment): Promise<void> => {
      await createSecret(args, { defaults: DEFAULTS, ...moment }, await make(args, moment.now));
    }),
    renew: Certificate.task(async (args, moment: Moment): Promise<void> => {
      const secret = await findSecret(args);
      // An earlier attempt, or an earlier process, may already have written the new certificate.
      if (!secret || (await examine(args, secret, moment)).need !== "renew") return;
      await replaceValues(args, secret, { defaults: DEFAULTS, ...moment }, () => make(args, moment.now, secret));
    }),
    rotate: Certificate.task(async (args, moment: Moment): Promise<void> => {
      await replaceValues(args, await findSecret(args), { defaults: DEFAULTS, ...moment }, () =>
        make(args, moment.now),
      );
    }),
  };
}

async function issuerOf({ resource, kube }: TaskArgs<Certificate>): Promise<Identity | undefined> {
  const name = resource.spec.caRef?.name;
  if (!name) return undefined;
  if (name === resource.metadata.name) {
    throw new TerminalError("spec.caRef.name: must not be the Certificate's own Secret");
  }
  const secret = await kube.get(Secret, name);
  if (!secret) throw new Error(caMissing(name));
  try {
    const issuer = identityIn(secret);
    if (!issuer.certificate.ca) throw new Error(`The certificate in the Secret ${name} is not a CA`);
    return issuer;
  } catch (error) {
    throw new TerminalError(`Loading certificates: ${messageOf(error)}`);
  }
}
