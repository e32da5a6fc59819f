import { defineResource } from "kubactor";
import { z } from "zod";
import { genericStatus, printerColumns } from "../status.ts";
import { generatorCommands, generatorFields } from "./generated-secret.ts";
import { keyAlgorithm } from "./keys.ts";

const LONGEST = 65_536;

// The limits are refinements, which stay out of the CRD. The webhook refuses an object that breaks one. If one is
// stored while the webhook is down, its status says why it fails.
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
    ...generatorFields,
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

const common = {
  group: "secretgen.k14s.io",
  version: "v1alpha1",
  status: genericStatus,
  commands: generatorCommands,
  printerColumns,
};
const keySpec = z.object({ keyAlgorithm, ...generatorFields });

export const Password = defineResource({
  ...common,
  kind: "Password",
  description: "A random password, kept in a Secret of the same name.",
  spec,
});

export const RSAKey = defineResource({
  ...common,
  kind: "RSAKey",
  description: "A pair of keys as PEM, kept in a Secret of the same name.",
  spec: keySpec,
});

export const SSHKey = defineResource({
  ...common,
  kind: "SSHKey",
  description: "A pair of keys for SSH, kept in a Secret of the same name.",
  spec: keySpec,
});
