import { z } from "zod";

// The limits are refinements, which stay out of the CRD: an object that breaks one is accepted, and its status says why it fails.

const MOST_KEYS = 1000;

/** The keys, labels or annotations of a Secret. */
export const strings: z.ZodRecord<z.ZodString, z.ZodString> = z
  .record(z.string(), z.string())
  .refine((record) => Object.keys(record).length <= MOST_KEYS, `must have at most ${MOST_KEYS} entries`);
