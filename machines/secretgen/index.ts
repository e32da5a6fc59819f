import { defineOperator } from "kubactor";
import { z } from "zod";
import { admission } from "./admission.ts";
import { createControllers } from "./controllers.ts";
import { CONSENT } from "./template/tasks.ts";

export default defineOperator({
  options: z.object({
    requireAccountConsent: z
      .boolean()
      .default(false)
      .describe(`A SecretTemplate may read only as a ServiceAccount with the annotation ${CONSENT}: "true".`),
  }),
  admission,
  controllers: ({ options }) => createControllers(options),
});
