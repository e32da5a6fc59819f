import { defineResource, type ObjectOf } from "kubactor";
import { z } from "zod";
import { generatorCommands, generatorFields } from "../generators/generated-secret.ts";
import { keyAlgorithm } from "../generators/keys.ts";
import { parsePeriod, periodOr } from "../generators/period.ts";
import { genericStatus, printerColumns } from "../status.ts";

export const DAY = 86_400_000;
const LONGEST_DAYS = 1_000_000;
const MOST_NAMES = 1000;
const MOST_CHOICES = 100;
export const NEVER = "never";

// The limits are refinements, which stay out of the CRD. The webhook refuses an object that breaks one. If one is
// stored while the webhook is down, its status says why it fails.
const name = z.string().refine((text) => text.length <= 255, "must be at most 255 characters");

export function computeLifetime({ duration = 0 }: { duration?: number | undefined }): number {
  return (duration > 0 ? duration : 365) * DAY;
}

const spec = z
  .object({
    isCA: z.boolean().optional().describe("A CA without caRef signs itself, and with it is an intermediate."),
    caRef: z
      .object({ name: z.string().optional() })
      .optional()
      .describe("A Secret in this namespace with a CA's certificate and key."),
    commonName: name.optional().describe("A CA's is the resource's name by default."),
    organization: name.optional().describe("secretgen by default."),
    alternativeNames: z
      .array(name)
      .refine((names) => names.length <= MOST_NAMES, `must have at most ${MOST_NAMES} names`)
      .optional()
      .describe("Host names and IP addresses. Ignored for a CA."),
    extendedKeyUsage: z
      .array(z.string())
      .refine((usages) => usages.length <= MOST_CHOICES, `must have at most ${MOST_CHOICES} entries`)
      .optional()
      .describe("Of client_auth and server_auth, which is the default. Ignored for a CA."),
    duration: z
      .int()
      .refine((days) => days <= LONGEST_DAYS, `must be at most ${LONGEST_DAYS} days`)
      .optional()
      .describe("In days: 365 by default."),
    keyAlgorithm,
    renewBefore: periodOr(NEVER)
      .optional()
      .describe(
        "Renews the certificate this long before it expires, such as 30d, or never. By default, at two thirds of its life.",
      ),
    reissueOn: z
      .array(z.enum(["CAChange", "SpecChange"]))
      .refine((causes) => causes.length <= MOST_CHOICES, `must have at most ${MOST_CHOICES} entries`)
      .optional()
      .describe(
        "When to reissue the certificate: CAChange if its CA can no longer verify it, SpecChange if it no longer matches this spec. By default, CAChange.",
      ),
    ...generatorFields,
  })
  .refine((all) => all.renewBefore === undefined || parsePeriod(all.renewBefore) < computeLifetime(all), {
    path: ["renewBefore"],
    message: "must be shorter than the duration, or it would be renewed without end",
  });

export const Certificate = defineResource({
  group: "secretgen.k14s.io",
  version: "v1alpha1",
  kind: "Certificate",
  description: "An X.509 certificate and its key, kept in a Secret of the same name.",
  spec,
  status: genericStatus,
  commands: generatorCommands,
  printerColumns,
});

export type Certificate = ObjectOf<typeof Certificate>;
