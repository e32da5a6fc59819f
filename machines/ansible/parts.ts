import { messageOf, type Resource, type UnknownObject } from "kubactor";
import { type AnyEventObject, assign, emit, setup } from "xstate";
import { periodOf } from "./annotations.ts";
import { begun, ended, type Memory, type Outcome, untilNextRun, untilRetry } from "./memory.ts";
import type { Settings } from "./settings.ts";
import type { Tasks } from "./tasks.ts";

function outcomeIn(event: AnyEventObject): Outcome | undefined {
  return "error" in event ? { failure: `Unable to run reconciliation: ${messageOf(event.error)}` } : event.output;
}

/** Implements the chart's guards, actions and delays, for one entry of the watches file. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- XState infers it, and it cannot be written out.
export function partsFor(kind: Resource<UnknownObject>, settings: Settings, tasks: Tasks) {
  const periodNow = ({ resource }: { resource: UnknownObject }): number | string =>
    periodOf(resource, settings.reconcilePeriod);
  return setup({
    types: kind.types<Memory>(),
    actors: { ...tasks },
    delays: {
      period: ({ context }) => untilNextRun(context),
      backoff: ({ context }) => untilRetry(context),
    },
    guards: {
      failed: ({ event }) => outcomeIn(event)?.failure !== undefined,
      requeued: ({ event }) => outcomeIn(event)?.requeueAfter !== undefined,
      theyDiffer: ({ event }) => (event as AnyEventObject).output === true,
      hasDependents: ({ context }) => context.footprint !== undefined,
      beingDeleted: ({ context }) => context.resource.metadata.deletionTimestamp !== undefined,
      periodChanged: ({ context }) => periodNow(context) !== context.period,
      periodUnreadable: ({ context }) => typeof periodNow(context) === "string",
    },
    actions: {
      begin: assign(({ context }) => begun(context)),
      record: assign(({ context, event }) => {
        const outcome = outcomeIn(event);
        return outcome ? ended(context, outcome) : {};
      }),
      notePeriod: assign({ period: ({ context }) => periodNow(context) }),
      announceFailure: emit(({ context }) => ({ type: "Failed", message: context.result.reason, warning: true })),
    },
  });
}
