import { Secret } from "kubactor";
import { secretFor } from "../secret-template.ts";
import { generatePassword } from "./generate.ts";
import { Password } from "./resource.ts";

const DEFAULTS = { type: "kubernetes.io/basic-auth", stringData: { password: "$(value)" } };

/** `create` never overwrites, so an existing Secret keeps its value, whoever made it. */
export const ensureSecret = Password.task(async ({ resource, kube }): Promise<void> => {
  await kube.create(Secret, secretFor(resource, DEFAULTS, { value: generatePassword(resource.spec) }));
});
