import { defineController, defineResource, type TaskArgs } from "kubactor";
import { createMachine } from "xstate";
import { z } from "zod";
import { unique } from "./world.ts";

/** Defines a kind in a group of its own, and returns it with shortcuts for writing its controller. */
export function defineWidget(overrides: object = {}) {
  const Widget = defineResource({
    group: `${unique("g")}.example.com`,
    version: "v1",
    kind: "Widget",
    spec: z.object({
      size: z
        .int()
        .refine((size) => size !== 13, "is unlucky")
        .default(1),
      note: z.string().optional(),
    }),
    status: z.object({
      result: z.string().optional(),
      count: z.int().optional(),
      action: z.string().optional(),
      theirs: z.string().optional(),
    }),
    commands: { Go: z.undefined(), Stop: z.undefined(), Set: z.object({ value: z.string() }) },
    ...overrides,
  });

  const controllerOf = (config: object, options: object = {}) =>
    defineController({ resource: Widget, machine: createMachine(config as any), ...options });

  /** A controller that works in an idempotent state, rests in Ready, and works again after any change. */
  const looping = (work: (args: TaskArgs<any>) => unknown, options: object = {}) =>
    controllerOf(
      {
        initial: "Working",
        states: {
          Working: { tags: "idempotent", invoke: { id: "work", src: Widget.task(work), onDone: "Ready" } },
          Ready: { tags: "ready", on: { "resource.changed": "Working", "dependents.changed": "Working" } },
        },
      },
      options,
    );

  /** A controller that works once in an ordinary state, and cleans up when its object is deleted. */
  const guarded = (
    work: (args: TaskArgs<any>) => unknown,
    cleanUp: (args: TaskArgs<any>) => unknown,
    options: object = {},
  ) =>
    controllerOf(
      {
        initial: "Working",
        on: { "resource.deleting": ".Cleaning" },
        states: {
          Working: { invoke: { id: "work", src: Widget.task(work), onDone: "Ready" } },
          Ready: { tags: "ready" },
          Cleaning: { invoke: { id: "cleanUp", src: Widget.task(cleanUp), onDone: "Gone" } },
          Gone: { type: "final" },
        },
      },
      options,
    );

  return { Widget, controllerOf, looping, guarded };
}
