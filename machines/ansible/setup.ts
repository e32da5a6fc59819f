import { messageOf, type Resource, type UnknownObject } from "kubactor";
import { type AnyEventObject, assign, emit, setup } from "xstate";
import { readReconcilePeriod } from "./config/annotations.ts";
import {
  recordRunStart,
  recordRunEnd,
  type AnsibleContext,
  type PlaybookTaskOutput,
  computeNextRunDelay,
  computeRetryDelay,
} from "./context.ts";
import type { WatchSettings } from "./config/settings.ts";
import type { AnsibleTasks } from "./tasks.ts";

function readTaskOutput(event: AnyEventObject): PlaybookTaskOutput | undefined {
  return "error" in event ? { failure: `Unable to run reconciliation: ${messageOf(event.error)}` } : event.output;
}

/** Implements the chart's guards, actions and delays, for one entry of the watches file. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- XState infers it, and it cannot be written out.
export function setUpMachine(kind: Resource<UnknownObject>, settings: WatchSettings, tasks: AnsibleTasks) {
  const periodNow = ({ resource }: { resource: UnknownObject }): number | string =>
    readReconcilePeriod(resource, settings.reconcilePeriod);
  return setup({
    types: kind.types<AnsibleContext>(),
    actors: { ...tasks },
    delays: {
      period: ({ context }) => computeNextRunDelay(context),
      backoff: ({ context }) => computeRetryDelay(context),
    },
    guards: {
      failed: ({ event }) => readTaskOutput(event)?.failure !== undefined,
      requeued: ({ event }) => readTaskOutput(event)?.requeueAfter !== undefined,
      dependentsDiffer: ({ event }) => (event as AnyEventObject).output === true,
      hasDependents: ({ context }) => context.footprint !== undefined,
      beingDeleted: ({ context }) => context.resource.metadata.deletionTimestamp !== undefined,
      periodChanged: ({ context }) => periodNow(context) !== context.period,
      periodUnreadable: ({ context }) => typeof periodNow(context) === "string",
    },
    actions: {
      recordStart: assign(({ context }) => recordRunStart(context)),
      recordResult: assign(({ context, event }) => {
        const output = readTaskOutput(event);
        return output ? recordRunEnd(context, output) : {};
      }),
      recordPeriod: assign({ period: ({ context }) => periodNow(context) }),
      emitFailure: emit(({ context }) => ({ type: "Failed", message: context.result.reason, warning: true })),
    },
  });
}
