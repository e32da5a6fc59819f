import type { Kind } from "./object.ts";

/** Something that a controller's tasks do, beyond what its resource, `owns` and `watches` imply. */
export interface Right {
  resource: Kind;
  /** Such as `token`, `scale` or `status`. */
  subresource?: string;
  verbs: readonly ("get" | "list" | "watch" | "create" | "update" | "patch" | "delete" | "bind" | "escalate")[];
  /** Limits it to the objects of these names. */
  names?: readonly string[];
  /** Where it holds: by default in the namespaces that are served. `"*"` means all, whichever are served. */
  namespace?: string;
}
