import { defineResource } from "kubactor";
import { z } from "zod";
import { secretTemplate } from "../secret-template.ts";
import { genericStatus, printerColumns } from "../status.ts";

const LONGEST = 65_536;

// The limits are refinements, which stay out of the CRD: an object that breaks one is accepted, and its status says why it fails.
const count = (byDefault: number, description: string): z.ZodDefault<z.ZodInt> =>
  z
    .int()
    .refine((value) => value <= LONGEST, `must be at most ${LONGEST}`)
    .default(byDefault)
    .describe(description);

const spec = z
  .object({
    length: count(40, "The number of characters, unless the minimums add up to more."),
    digits: count(0, "The least number of digits."),
    symbols: count(0, "The number of symbols."),
    uppercaseLetters: count(0, "The least number of capital letters."),
    lowercaseLetters: count(0, "The least number of small letters."),
    symbolCharSet: z.string().default("!@#$%&*;.:").describe("The symbols to choose from."),
    secretTemplate: secretTemplate.optional(),
  })
  .refine(({ symbols, symbolCharSet }) => symbols <= 0 || symbolCharSet !== "", {
    path: ["symbolCharSet"],
    message: "must not be empty when symbols is above 0",
  })
  .refine(
    (all) => [all.length, all.digits, all.symbols, all.uppercaseLetters, all.lowercaseLetters].some((n) => n > 0),
    {
      path: ["length"],
      message: "must be above 0, or the password would be empty",
    },
  );

export type PasswordSpec = z.output<typeof spec>;

export const Password = defineResource({
  group: "secretgen.k14s.io",
  version: "v1alpha1",
  kind: "Password",
  description: "A random password, kept in a Secret of the same name.",
  spec,
  status: genericStatus,
  printerColumns,
});
