import { z } from "zod";
import { describeIssues } from "../resource/errors.ts";
import type { AnyOperand } from "./operand.ts";

/** An operand's name must also be valid as a label's value and as a state's key. */
const NAME = /^[A-Za-z]([-\w]{0,61}[A-Za-z0-9])?$/;

const hook = z.custom((value) => typeof value === "function", "must be a function").optional();
const names = z.array(z.string()).optional();
const kind = z.object({ apiVersion: z.string(), kind: z.string() });
const milliseconds = z
  .custom((value) => typeof value === "number" && value > 0, "must be milliseconds above 0")
  .optional();

// The schema is strict because a module is loaded with no type check, and a misspelt `requires` would silently change
// the order.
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
  deadline: milliseconds,
  interval: z.int().positive().optional(),
  timeout: milliseconds,
  clusterOnly: z.boolean().optional(),
} satisfies Record<keyof AnyOperand, z.ZodType>);

/** Throws if one operand's definition is invalid. The message is a clause, which the caller completes to a sentence. */
export function checkOperand(operand: AnyOperand): void {
  const name: unknown = operand?.name;
  if (typeof name !== "string" || !NAME.test(name)) {
    throw new Error(`a name must be one word of up to 63 characters, such as "database", not ${JSON.stringify(name)}`);
  }
  const { error } = schema.safeParse(operand);
  if (error) throw new Error(describeIssues(name, error));
  const assert = (holds: unknown, otherwise: string): void => {
    if (!holds) throw new Error(`"${name}" ${otherwise}`);
  };
  const makesObjects = operand.objects ?? operand.manifests;
  assert(!operand.objects || operand.kind, "has objects, so it needs their kind, as in kind: Deployment");
  assert(!operand.transform || operand.manifests, "has a transform, but no manifests");
  assert(!operand.ready || makesObjects, "has a ready hook, but no objects to call it with. Use check instead");
  assert(
    !operand.adopt || operand.update !== "never",
    'has both adopt and update: "never", but adopting an object updates it. Remove one of them',
  );
}
