import { z } from "zod";

// The limits are refinements, which stay out of the CRD. The webhook refuses an object that breaks one. If one is
// stored while the webhook is down, its status says why it fails.

const MOST_KEYS = 1000;

/** The schema of a Secret's data, labels or annotations. */
export const strings: z.ZodRecord<z.ZodString, z.ZodString> = z
  .record(z.string(), z.string())
  .refine((record) => Object.keys(record).length <= MOST_KEYS, `must have at most ${MOST_KEYS} entries`);
