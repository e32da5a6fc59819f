import type { X509Certificate } from "node:crypto";
import { Secret, type TaskArgs, TerminalError } from "kubactor";
import { z } from "zod";
import {
  type GeneratedSecretContext,
  inspectSecret,
  type SecretTaskInput,
  explainUnreplaceable,
  ROTATED_AT,
  requireReplaceable,
} from "../generators/generated-secret.ts";
import { detectAlgorithm } from "../generators/keys.ts";
import { parsePeriod } from "../generators/period.ts";
import type { SecretDefaults } from "../generators/secret-template.ts";
import { tryRead, readCertificate } from "./pem.ts";
import { INPUTS_ANNOTATION, formatInputsAnnotation } from "./request.ts";
import { type Certificate, computeLifetime, NEVER } from "./resource.ts";

/** What a Certificate's Secret needs, if anything. */
export type CertificateNeed = "issue" | "rotate" | "renew";

export interface CertificateContext extends GeneratedSecretContext {
  /** Why the certificate is no longer valid, and what to do about it. */
  expired?: string;
}

export interface CertificateInspection {
  need?: CertificateNeed | undefined;
  record: CertificateContext;
}

export const DEFAULTS: SecretDefaults = {
  type: "Opaque",
  stringData: { "crt.pem": "$(certificate)", "key.pem": "$(privateKey)" },
};
/** Records the name of the CA, which secretgen-controller's annotation of the spec leaves out. */
export const CA_ANNOTATION = "secretgen.kubactor.dev/ca";
/** secretgen-controller reads the clock separately for a certificate's start and end, so its lifetime is not exact. */
const LIFETIME_TOLERANCE = 60_000;
const recordedInputs = z.object({ Organization: z.string(), Duration: z.number() });

/** Decides whether the certificate in a Secret must be replaced now, and if not, when to inspect it again. */
export async function inspectCertificate(
  { resource, kube }: TaskArgs<Certificate>,
  secret: Secret,
  before: SecretTaskInput,
): Promise<CertificateInspection> {
  const { renewBefore, reissueOn, caRef } = resource.spec;
  const { now } = before;
  const record = inspectSecret(resource, secret, DEFAULTS, before);
  if (Date.parse(record.dueAt ?? "") <= now) return { need: "rotate", record };
  if (record.lost) return { record };

  // An explicit `renewBefore` or `reissueOn` applies to whichever certificate the Secret holds. If that cannot be
  // replaced, the resource fails, so that the field is not silently ignored.
  const field = renewBefore && renewBefore !== NEVER ? "renewBefore" : reissueOn?.length ? "reissueOn" : undefined;
  if (field) requireReplaceable(resource, secret, field);
  const certificate = tryRead(() => readCertificate(secret));
  if (!certificate && field) throw new TerminalError(`spec.${field}: the Secret holds no certificate that can be read`);
  if (!certificate) return { record };

  const obstacle =
    explainUnreplaceable(resource, secret) ??
    (field || wasIssuedHere(secret, certificate) ? undefined : "holds a certificate that was not issued here");
  const caSecret = caRef?.name ? await kube.get(Secret, caRef.name) : undefined;
  // A CA that is missing or unreadable does not count as changed, since the certificate is as valid as before.
  const ca = caSecret && tryRead(() => readCertificate(caSecret));
  const isSignedByCA = ca !== undefined && hasSigned(ca, certificate);
  const needsReissueForCA = ca !== undefined && !isSignedByCA && (reissueOn ?? ["CAChange"]).includes("CAChange");
  const renewAt = obstacle ? Infinity : computeRenewalTime(certificate, renewBefore);
  if (!obstacle && (renewAt <= now || needsReissueForCA || needsReissueForSpec(resource, secret, certificate))) {
    return { need: "renew", record };
  }

  const [end, caEnd] = [Date.parse(certificate.validTo), isSignedByCA ? Date.parse(ca.validTo) : Infinity];
  const dueAt = Math.min(...[renewAt, end, caEnd, Date.parse(record.dueAt ?? "")].filter((time) => time > now));
  const advice = obstacle
    ? `and is not renewed because the Secret ${obstacle}. Replace the certificate, or delete the Secret to get a new one`
    : "and spec.renewBefore is never. Remove that field, or send Rotate";
  const expired =
    end <= now
      ? `The certificate expired at ${new Date(end).toISOString()}, ${advice}`
      : caEnd <= now
        ? `The CA in the Secret ${caRef?.name} expired at ${new Date(caEnd).toISOString()}. Renew the CA`
        : undefined;
  return { record: { ...record, expired, dueAt: dueAt < Infinity ? new Date(dueAt).toISOString() : undefined } };
}

export function hasSigned(ca: X509Certificate, certificate: X509Certificate): boolean {
  return certificate.checkIssued(ca) && certificate.verify(ca.publicKey);
}

/** Whether the certificate no longer matches the spec, and `reissueOn` asks for a new one in that case. */
export function needsReissueForSpec(resource: Certificate, secret: Secret, certificate: X509Certificate): boolean {
  const { reissueOn, keyAlgorithm = "RSA", caRef: { name: ca = "" } = {} } = resource.spec;
  const differs =
    (secret.metadata.annotations?.[CA_ANNOTATION] ?? ca) !== ca ||
    secret.metadata.annotations?.[INPUTS_ANNOTATION] !== formatInputsAnnotation(resource) ||
    detectAlgorithm(certificate.publicKey) !== keyAlgorithm;
  return differs && reissueOn?.includes("SpecChange") === true;
}

function computeRenewalTime({ validFrom, validTo }: X509Certificate, renewBefore: string | undefined): number {
  if (renewBefore === NEVER) return Infinity;
  const end = Date.parse(validTo);
  return end - (renewBefore ? parsePeriod(renewBefore) : Math.round((end - Date.parse(validFrom)) / 3));
}

/**
 * Whether the certificate matches the annotation that this operator or secretgen-controller wrote with it. A
 * certificate that a person has put into the Secret does not match, and is left for that person to renew.
 */
function wasIssuedHere({ metadata: { annotations = {} } }: Secret, certificate: X509Certificate): boolean {
  const inputs = tryRead(() => recordedInputs.parse(JSON.parse(annotations[INPUTS_ANNOTATION] ?? "")));
  if (!inputs) return false;
  const [start, end] = [Date.parse(certificate.validFrom), Date.parse(certificate.validTo)];
  const isNear = (a: number, b: number): boolean => Math.abs(a - b) < LIFETIME_TOLERANCE;
  // A CA that is renewed keeps its subject, whatever the spec says by then.
  const isOurs =
    certificate.toLegacyObject().subject.O === inputs.Organization ||
    isNear(start, Date.parse(annotations[ROTATED_AT] ?? ""));
  return isOurs && isNear(end - start, computeLifetime({ duration: inputs.Duration }));
}
