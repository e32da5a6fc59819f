import type { StoredRequest } from "../../core/checkpoint/permit-requests.ts";
import type { PermitWait } from "./wait-message.ts";

/** A request of an actor in this process. The pool sets `isGranted` and `wait`, and then calls `wake`. */
export interface LocalRequest extends Pick<StoredRequest, "controller" | "kind" | "object" | "runId"> {
  /** The machine has taken the grant, so its work may have begun. */
  isTaken: boolean;
  /** This process has seen its own write list the request among the holders. */
  isGranted: boolean;
  wait: PermitWait | undefined;
  wake(): void;
}
