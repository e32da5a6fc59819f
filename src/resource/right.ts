import type { Kind } from "./object.ts";

/** An RBAC right that a controller's tasks need, beyond those that its resource, `owns` and `watches` imply. */
export interface Right {
  resource: Kind;
  /** Such as `token`, `scale` or `status`. */
  subresource?: string;
  verbs: readonly ("get" | "list" | "watch" | "create" | "update" | "patch" | "delete" | "bind" | "escalate")[];
  /** Limits the right to the objects with these names. */
  names?: readonly string[];
  /** Where the right applies: by default, in the namespaces that the controller serves. `"*"` means all namespaces. */
  namespace?: string;
}

/** A right whose verbs may also be the names of commands. */
export type AnyRight = Omit<Right, "verbs"> & { verbs: readonly string[] };
