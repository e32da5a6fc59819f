import { type Controller, defineController, type StatusPatch, type UnknownObject } from "kubactor";
import { machineFrom } from "./machine.ts";
import type { Memory } from "./memory.ts";
import { apiVersionOf, resourceOf, substanceOf } from "./objects.ts";
import { partsFor } from "./parts.ts";
import type { Run } from "./run/runner.ts";
import type { Settings } from "./settings.ts";
import { conditionsOf, problemIn } from "./status/conditions.ts";
import { legacyFields } from "./status/legacy.ts";
import { createTasks } from "./tasks.ts";

/** Creates the controller for one entry of the watches file. */
export function controllerFor(settings: Settings, run: Run): Controller {
  const { kind, finalizer, selector, concurrency, manageStatus, legacyStatus, watchAnnotationsChanges } = settings;
  const resource = resourceOf({ apiVersion: apiVersionOf(settings), kind });

  const statusOf = (context: Memory & { resource: UnknownObject }): StatusPatch => {
    const { status = {} } = context.resource;
    return {
      ...(legacyStatus && legacyFields(status, context.result, context.previous)),
      conditions: conditionsOf(context, status.conditions),
    } as StatusPatch;
  };
  const fingerprint = (object: UnknownObject): unknown => {
    const { generation, annotations } = object.metadata;
    if (generation !== undefined) return [generation, watchAnnotationsChanges && annotations];
    const substance = substanceOf(object);
    return { ...substance, metadata: { ...substance.metadata, finalizers: undefined } };
  };

  return defineController({
    resource,
    machine: machineFrom(partsFor(resource, settings, createTasks(resource, settings, run)), finalizer !== undefined),
    selector,
    concurrency,
    fingerprint,
    finalizer: { name: finalizer?.name },
    ...(manageStatus
      ? { checkpoint: "auto", projection: problemIn, status: statusOf }
      : { checkpoint: "memory", projection: () => ({}) }),
  });
}
