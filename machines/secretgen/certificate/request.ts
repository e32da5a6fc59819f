import { TerminalError } from "kubactor";
import { stringifyGoJson } from "../go-json.ts";
import { type Certificate, computeLifetime } from "./resource.ts";

export const INPUTS_ANNOTATION = "secretgen.k14s.io/generate-inputs";
const USAGES = ["client_auth", "server_auth"] as const;
/** X.509 limits a common name to this length. */
const LONGEST_NAME = 64;

/** The contents that a spec asks for in its certificate. */
export interface CertificateRequest {
  isCA: boolean;
  commonName: string;
  organization: string;
  alternativeNames: string[];
  usages: (typeof USAGES)[number][];
  lifetime: number;
}

export function buildRequest({ metadata, spec }: Certificate): CertificateRequest {
  const { isCA = false, caRef, commonName = "", alternativeNames = [], extendedKeyUsage = [] } = spec;
  const common = { isCA, organization: spec.organization || "secretgen", lifetime: computeLifetime(spec) };
  // Without a common name, a CA would have the same subject as its leaves, which would then look self-signed.
  if (isCA) {
    return {
      ...common,
      commonName: commonName || metadata.name.slice(0, LONGEST_NAME),
      alternativeNames: [],
      usages: [],
    };
  }

  if (!caRef?.name) throw new TerminalError("Missing required CA name");
  const usages = (extendedKeyUsage.length > 0 ? extendedKeyUsage : ["server_auth"]).map((given) => {
    const usage = USAGES.find((known) => known === given);
    if (!usage) throw new TerminalError(`Unsupported extended key usage value: ${given}`);
    return usage;
  });
  const odd = alternativeNames.findIndex((name) => !/^[!-$&-~]+$/.test(name));
  if (odd >= 0) {
    throw new TerminalError(`spec.alternativeNames[${odd}]: must be an IP address, or a host name in ASCII`);
  }
  return { ...common, commonName, alternativeNames, usages: [...new Set(usages)] };
}

/** Returns the value of the annotation in which secretgen-controller records the spec of a certificate. */
export function formatInputsAnnotation({ spec }: Certificate): string {
  const some = (list: string[] | undefined): string[] | null => (list?.length ? list : null);
  return stringifyGoJson(
    new Map<string, unknown>([
      ["CommonName", spec.commonName ?? ""],
      ["Organization", spec.organization || "secretgen"],
      ["AlternativeNames", some(spec.alternativeNames)],
      ["IsCA", spec.isCA ?? false],
      ["CAName", spec.caRef ? "unused-but-not-empty" : ""],
      ["ExtKeyUsage", some(spec.extendedKeyUsage)],
      ["Duration", spec.duration ?? 0],
    ]),
  );
}

/** Whether the spec asks for a different subject than the `recorded` annotation does. */
export function hasNewSubject(resource: Certificate, recorded: string | undefined): boolean {
  const readSubject = (inputs: string): string | undefined => inputs.split(',"AlternativeNames":')[0];
  return recorded !== undefined && readSubject(recorded) !== readSubject(formatInputsAnnotation(resource));
}
