import { type Controller, defineController, type StatusPatch, type UnknownObject } from "kubactor";
import { createAnsibleMachine } from "./machine.ts";
import type { AnsibleContext } from "./context.ts";
import { apiVersionOf, resourceOf, stripBookkeeping } from "./objects.ts";
import { setUpMachine } from "./setup.ts";
import type { RunPlaybook } from "./run/runner.ts";
import type { WatchSettings } from "./config/settings.ts";
import { buildConditions, projectProblem } from "./status/conditions.ts";
import { buildLegacyFields } from "./status/legacy.ts";
import { createTasks } from "./tasks.ts";

/** Creates the controller for one entry of the watches file. */
export function createAnsibleController(settings: WatchSettings, run: RunPlaybook): Controller {
  const { kind, finalizer, selector, concurrency, manageStatus, legacyStatus, watchAnnotationsChanges } = settings;
  const resource = resourceOf({ apiVersion: apiVersionOf(settings), kind });

  const buildStatus = (context: AnsibleContext & { resource: UnknownObject }): StatusPatch => {
    const { status = {} } = context.resource;
    return {
      ...(legacyStatus && buildLegacyFields(status, context.result, context.previous)),
      conditions: buildConditions(context, status.conditions),
    } as StatusPatch;
  };
  const fingerprint = (object: UnknownObject): unknown => {
    const { generation, annotations } = object.metadata;
    if (generation !== undefined) return [generation, watchAnnotationsChanges && annotations];
    const content = stripBookkeeping(object);
    return { ...content, metadata: { ...content.metadata, finalizers: undefined } };
  };

  return defineController({
    resource,
    machine: createAnsibleMachine(
      setUpMachine(resource, settings, createTasks(resource, settings, run)),
      finalizer !== undefined,
    ),
    selector,
    concurrency,
    fingerprint,
    finalizer: { name: finalizer?.name },
    ...(manageStatus
      ? { checkpoint: "auto", projection: projectProblem, status: buildStatus }
      : { checkpoint: "memory", projection: () => ({}) }),
  });
}
