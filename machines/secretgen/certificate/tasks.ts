import type { X509Certificate } from "node:crypto";
import { messageOf, Secret, type TaskArgs, TerminalError } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import {
  createSecret,
  type Facts,
  factsOf,
  findSecret,
  type Made,
  type Moment,
  replaceValues,
  requireTouchable,
} from "../generators/generated.ts";
import { algorithmOf, type KeyMaker, privatePem } from "../generators/keys.ts";
import { millisecondsIn } from "../generators/period.ts";
import { certificateIn, type Identity, identityIn } from "./pem.ts";
import { INPUTS_ANNOTATION, inputsOf, namesAnother, requestOf } from "./request.ts";
import { Certificate } from "./resource.ts";

/** What a Certificate's Secret needs, if anything. */
export type Need = "issue" | "rotate" | "renew";

export interface Finding {
  need?: Need | undefined;
  facts: Facts;
}

export type Tasks = {
  inspect: PromiseActorLogic<Finding, Moment>;
} & Record<Need, PromiseActorLogic<void, Moment>>;

const DEFAULTS = { type: "Opaque", stringData: { "crt.pem": "$(certificate)", "key.pem": "$(privateKey)" } };
/** secretgen-controller's record of the spec leaves out which CA it named. */
const CA_ANNOTATION = "secretgen.kubactor.dev/ca";
const RSA_BITS = 3072;

export function caMissing(name: string | undefined): string {
  return `secrets "${name}" not found`;
}

export function createTasks(makeKey: KeyMaker): Tasks {
  /** A CA that is renewed keeps its key, so that what it has signed stays valid. */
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
    return {
      values: { certificate, privateKey: privatePem(key) },
      annotations: { [INPUTS_ANNOTATION]: inputsOf(resource), [CA_ANNOTATION]: resource.spec.caRef?.name ?? "" },
    };
  };

  return {
    inspect: Certificate.task(
      async (args, before: Moment): Promise<Finding> => {
        const secret = await findSecret(args);
        if (secret) return examine(args, secret, before);
        requestOf(args.resource);
        return { need: "issue", facts: {} };
      },
      {
        examples: {
          "no Secret": { need: "issue", facts: {} },
          valid: { facts: {} },
          expiring: { need: "renew", facts: {} },
        },
      },
    ),
    issue: Certificate.task(async (args, moment: Moment): Promise<void> => {
      await createSecret(args, { defaults: DEFAULTS, ...moment }, await make(args, moment.now));
    }),
    renew: Certificate.task(async (args, moment: Moment): Promise<void> => {
      const secret = await findSecret(args);
      // An earlier attempt, or an earlier process, may have got as far as the write.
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

async function examine(args: TaskArgs<Certificate>, secret: Secret, before: Moment): Promise<Finding> {
  const { resource } = args;
  const { renewBefore, reissueOn = [], caRef } = resource.spec;
  const facts = factsOf(resource, secret, DEFAULTS, before);
  if (Date.parse(facts.dueAt ?? "") <= before.now) return { need: "rotate", facts };
  const field = renewBefore ? "renewBefore" : reissueOn.length > 0 ? "reissueOn" : undefined;
  if (!field || facts.lost) return { facts };

  requireTouchable(resource, secret, field);
  const certificate = attempt(() => certificateIn(secret));
  if (!certificate) throw new TerminalError(`spec.${field}: the Secret holds no certificate that can be read`);
  const renewAt = renewBefore ? Date.parse(certificate.validTo) - millisecondsIn(renewBefore) : Infinity;
  // A CA that is gone has not changed: the certificate is as good as it was.
  const judgesIssuer = reissueOn.includes("CAChange") && caRef?.name && (await args.kube.get(Secret, caRef.name));
  const issuer = judgesIssuer ? (await issuerOf(args))?.certificate : undefined;
  const isOrphaned = issuer && !(certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey));
  if (renewAt <= before.now || isOrphaned || isRespecified(resource, secret, certificate)) {
    return { need: "renew", facts };
  }
  const dueAt = Math.min(renewAt, Date.parse(facts.dueAt ?? "") || Infinity);
  return { facts: { ...facts, dueAt: dueAt < Infinity ? new Date(dueAt).toISOString() : undefined } };
}

function isRespecified(resource: Certificate, secret: Secret, certificate: X509Certificate): boolean {
  const { reissueOn, keyAlgorithm = "RSA", caRef: { name: ca = "" } = {} } = resource.spec;
  const differs =
    (secret.metadata.annotations?.[CA_ANNOTATION] ?? ca) !== ca ||
    secret.metadata.annotations?.[INPUTS_ANNOTATION] !== inputsOf(resource) ||
    algorithmOf(certificate.publicKey) !== keyAlgorithm;
  return differs && reissueOn?.includes("SpecChange") === true;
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

function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
