import { RESOURCE_CHANGED } from "../core/chart/chart.ts";
import { messageOf } from "../resource/errors.ts";
import type { KubeObject } from "../resource/object.ts";
import { type Config, guard } from "./config.ts";
import type { Judge } from "./judge.ts";
import { memo } from "./memo.ts";
import type { Context } from "./records.ts";

export interface GateHooks {
  defaults?: unknown;
  validate?: ((resource: KubeObject) => string | undefined | void) | undefined;
  suspended?: ((resource: KubeObject) => boolean) | undefined;
}

/** The states that keep an invalid or suspended resource from its operands. */
interface Gate {
  states: Record<string, Config>;
  /** The transitions that lead back to them from `Operating`. */
  exits: Config;
}

/** Undefined if there is no hook to ask. */
export function gateOf(judge: Judge, { defaults, validate, suspended }: GateHooks): Gate | undefined {
  if (!defaults && !validate && !suspended) return undefined;
  const perResource = ({ resource }: Context): object => resource;
  const faultOf = memo(perResource, (context: Context) => {
    try {
      const resource = judge.resourceOf(context);
      const fault: unknown = validate?.(resource);
      if (fault === undefined || typeof fault === "string") return fault || undefined;
      return "The controller's validate must return what is wrong, as text, or nothing.";
    } catch (error) {
      return messageOf(error);
    }
  });
  const isInvalid = (context: Context): boolean => faultOf(context) !== undefined;
  const isSuspended = memo(
    perResource,
    (context: Context) => !isInvalid(context) && Boolean(suspended?.(judge.resourceOf(context))),
  );
  // The hooks may read labels and annotations, whose changes are no `resource.changed`.
  const until = (words: string, holds: (context: Context) => boolean): Config => ({
    on: { [RESOURCE_CHANGED]: "Validating" },
    always: { guard: guard(words, holds), target: "Validating" },
  });
  return {
    states: {
      Validating: {
        always: [
          { guard: guard("invalid", isInvalid), target: "Invalid" },
          ...(suspended ? [{ guard: guard("suspended", isSuspended), target: "Suspended" }] : []),
          { target: "Operating" },
        ],
      },
      Invalid: {
        tags: "stalled",
        meta: { reason: "InvalidSpec", message: faultOf },
        ...until("valid", (context) => !isInvalid(context)),
      },
      ...(suspended && { Suspended: until("resumed", (context) => !isSuspended(context)) }),
    },
    exits: until(
      suspended ? "invalid or suspended" : "invalid",
      (context) => isInvalid(context) || isSuspended(context),
    ),
  };
}
