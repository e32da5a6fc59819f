import { X509Certificate } from "node:crypto";
import { messageOf, Secret, type TaskArgs, TerminalError } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import {
  createSecret,
  findSecret,
  type GeneratedValues,
  type SecretTaskInput,
  replaceValues,
} from "../generators/generated-secret.ts";
import { detectAlgorithm, type KeyMaker, exportPrivatePem } from "../generators/keys.ts";
import { syncMetadata } from "../generators/metadata.ts";
import {
  CA_ANNOTATION,
  DEFAULTS,
  inspectCertificate,
  type CertificateInspection,
  needsReissueForSpec,
  type CertificateNeed,
  hasSigned,
} from "./inspect.ts";
import { tryRead, type CertificateAndKey, readCertificateAndKey } from "./pem.ts";
import { INPUTS_ANNOTATION, formatInputsAnnotation, hasNewSubject, buildRequest } from "./request.ts";
import { Certificate } from "./resource.ts";

export type CertificateTasks = {
  inspect: PromiseActorLogic<CertificateInspection, SecretTaskInput>;
} & Record<CertificateNeed, PromiseActorLogic<void, SecretTaskInput>>;

const RSA_BITS = 3072;

export function describeMissingCA(name: string | undefined): string {
  return `secrets "${name}" not found`;
}

/** Creates the tasks that inspect, issue, renew and rotate a Certificate's Secret. */
export function createTasks(makeKey: KeyMaker): CertificateTasks {
  /** Makes a certificate and its key. A CA that is `renewed` keeps its key, so that what it has signed stays valid. */
  const make = async (args: TaskArgs<Certificate>, from: number, renewed?: Secret): Promise<GeneratedValues> => {
    const { resource, signal } = args;
    const { keyAlgorithm = "RSA" } = resource.spec;
    const request = buildRequest(resource);
    const issuer = await loadIssuer(args);
    const former = request.isCA && renewed ? tryRead(() => readCertificateAndKey(renewed)) : undefined;
    const specChanged = former && renewed && needsReissueForSpec(resource, renewed, former.certificate);
    const keepsKey = former?.certificate.ca && !(specChanged && detectAlgorithm(former.key) !== keyAlgorithm);
    const key = keepsKey ? former.key : (await makeKey(keyAlgorithm, RSA_BITS, signal)).privateKey;
    const isRenamed = specChanged && hasNewSubject(resource, renewed.metadata.annotations?.[INPUTS_ANNOTATION]);
    const predecessor = keepsKey && !isRenamed ? former.certificate : undefined;
    const certificate = await (await import("./sign.ts")).sign({ request, key, issuer, predecessor, from });
    // The next inspection would otherwise find that the CA did not sign it, and reissue it without end.
    if (renewed && issuer && !hasSigned(issuer.certificate, new X509Certificate(certificate))) {
      throw new TerminalError(
        `The CA in the Secret ${resource.spec.caRef?.name} cannot verify a certificate that was signed with its own key. Replace the CA`,
      );
    }
    return {
      values: { certificate, privateKey: exportPrivatePem(key) },
      annotations: {
        [INPUTS_ANNOTATION]: formatInputsAnnotation(resource),
        [CA_ANNOTATION]: resource.spec.caRef?.name ?? "",
      },
    };
  };

  return {
    inspect: Certificate.task(
      async (args, before: SecretTaskInput): Promise<CertificateInspection> => {
        const found = await findSecret(args);
        if (found) {
          const { secret, copied } = await syncMetadata(args.kube, args.resource, found, before.copied);
          const { need, record } = await inspectCertificate(args, secret, before);
          return { need, record: { ...record, copied } };
        }
        buildRequest(args.resource);
        return { need: "issue", record: {} };
      },
      {
        examples: {
          "no Secret": { need: "issue", record: {} },
          valid: { record: {} },
          expiring: { need: "renew", record: {} },
          expired: { record: { expired: "The certificate has expired, and is not renewed" } },
        },
      },
    ),
    issue: Certificate.task(async (args, input: SecretTaskInput): Promise<void> => {
      await createSecret(args, { defaults: DEFAULTS, ...input }, await make(args, input.now));
    }),
    renew: Certificate.task(async (args, input: SecretTaskInput): Promise<void> => {
      const secret = await findSecret(args);
      // An earlier attempt, or an earlier process, may already have written the new certificate.
      if (!secret || (await inspectCertificate(args, secret, input)).need !== "renew") return;
      await replaceValues(args, secret, { defaults: DEFAULTS, ...input }, () => make(args, input.now, secret));
    }),
    rotate: Certificate.task(async (args, input: SecretTaskInput): Promise<void> => {
      await replaceValues(args, await findSecret(args), { defaults: DEFAULTS, ...input }, () => make(args, input.now));
    }),
  };
}

async function loadIssuer({ resource, kube }: TaskArgs<Certificate>): Promise<CertificateAndKey | undefined> {
  const name = resource.spec.caRef?.name;
  if (!name) return undefined;
  if (name === resource.metadata.name) {
    throw new TerminalError("spec.caRef.name: must not be the Certificate's own Secret");
  }
  const secret = await kube.get(Secret, name);
  if (!secret) throw new Error(describeMissingCA(name));
  try {
    const issuer = readCertificateAndKey(secret);
    if (!issuer.certificate.ca) throw new Error(`The certificate in the Secret ${name} is not a CA`);
    return issuer;
  } catch (error) {
    throw new TerminalError(`Loading certificates: ${messageOf(error)}`);
  }
}
