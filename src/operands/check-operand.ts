import { z } from "zod";
import { describeIssues } from "../resource/errors.ts";
import type { AnyOperand } from "./operand.ts";

/** A name is also a label's value and a state's key. */
const NAME = /^[A-Za-z]([-\w]{0,61}[A-Za-z0-9])?$/;

const hook = z.custom((value) => typeof value === "function", "must be a function").optional();
const names = z.array(z.string()).optional();
const kind = z.object({ apiVersion: z.string(), kind: z.string() });
const span = z.custom((value) => typeof value === "number" && value > 0, "must be milliseconds above 0").optional();

// A module is loaded with no type check, and a misspelt `requires` would silently undo the order.
const schema = z.strictObject({
  name: z.string(),
  requires: names,
  after: names,
  wanted: hook,
  kind: z.union([kind, z.array(kind)], "must be a kind, such as Deployment, or a list of kinds").optional(),
  objects: hook,
  manifests: z.object({ kinds: z.array(kind) }, "must come from readManifests or readPackage").optional(),
  transform: hook,
  update: z.enum(["apply", "recreate", "never"]).optional(),
  adopt: z.union([z.boolean(), hook]).optional(),
  keep: z.union([z.boolean(), hook]).optional(),
  ensure: hook,
  requeue: z.enum(["onError", "always"]).optional(),
  ready: hook,
  check: hook,
  postReady: hook,
  delete: hook,
  deadline: span,
  interval: z.int().positive().optional(),
  timeout: span,
} satisfies Record<keyof AnyOperand, z.ZodType>);

/** Throws, as the end of a sentence, on what is wrong with one operand by itself. */
export function checkOperand(operand: AnyOperand): void {
  const name: unknown = operand?.name;
  if (typeof name !== "string" || !NAME.test(name)) {
    throw new Error(`a name must be one word of up to 63 characters, such as "database", not ${JSON.stringify(name)}`);
  }
  const { error } = schema.safeParse(operand);
  if (error) throw new Error(describeIssues(name, error));
  const need = (holds: unknown, otherwise: string): void => {
    if (!holds) throw new Error(`"${name}" ${otherwise}`);
  };
  const makesObjects = operand.objects ?? operand.manifests;
  need(!operand.objects || operand.kind, "has objects, so it needs their kind, as in kind: Deployment");
  need(!operand.transform || operand.manifests, "has a transform, but no manifests");
  need(!operand.ready || makesObjects, "has no objects for ready to judge. Use check instead");
  need(!operand.adopt || operand.update !== "never", 'cannot adopt an object that it may "never" update');
}
