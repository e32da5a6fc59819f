import { again, type Condition, type ObjectOf, Secret } from "kubactor";
import { interval, map } from "rxjs";
import { expectTypeOf } from "vitest";
import { assign, setup } from "xstate";
import { Bare, Database } from "./shared.ts";

type Spec = { engine: "postgres" | "mysql"; replicas: number; secret?: string | undefined };
type Status = NonNullable<ObjectOf<typeof Database>["status"]>;

expectTypeOf<ObjectOf<typeof Database>["spec"]>().toEqualTypeOf<Spec>();
expectTypeOf<Status["host"]>().toEqualTypeOf<string | undefined>();
expectTypeOf<Status["conditions"]>().toEqualTypeOf<Condition[] | undefined>();

const database = setup({
  types: Database.types<{ size: number; host?: string }, { type: "lag"; seconds: number }>(),
  actors: {
    provision: Database.task(async ({ resource, runId, resumed }, input: { size: number }) => {
      expectTypeOf(resource.spec).toEqualTypeOf<Spec>();
      return { host: `${runId}-${input.size}`, resumed };
    }),
    poll: Database.task(async ({ resource }) => (resource.status?.host ? resource.status.host.length : again(1000))),
    wait: Database.task(({ resumed }) => (resumed ? undefined : again(1000)), { timeout: 5000, spec: "taken" }),
    monitor: Database.callback(({ resource, sendBack }, input: { every: number }) => {
      const timer = setInterval(() => sendBack({ type: "lag", seconds: resource.spec.replicas }), input.every);
      return () => clearInterval(timer);
    }),
    load: Database.observable(({ resource }) =>
      interval(1000).pipe(map((n) => ({ load: n / resource.spec.replicas }))),
    ),
  },
  guards: { hasSecret: ({ context }) => context.dependents.get(Secret, "admin")?.data?.password !== undefined },
  delays: { backoff: ({ context }) => context.resource.spec.replicas * context.size },
});

database.createMachine({
  context: ({ input }) => ({ ...input, size: input.resource.spec.replicas }),
  initial: "Live",
  states: {
    Live: {
      meta: { phase: "Up", message: ({ size, resource }) => `${resource.spec.engine} of ${size.toFixed()}` },
      always: { guard: "hasSecret" },
      after: { backoff: "Live" },
      invoke: [
        {
          src: "provision",
          input: ({ context }) => ({ size: context.size }),
          onDone: {
            actions: ({ event }) => expectTypeOf(event.output).toEqualTypeOf<{ host: string; resumed: boolean }>(),
          },
        },
        { src: "poll", onDone: { actions: ({ event }) => expectTypeOf(event.output).toEqualTypeOf<number>() } },
        { src: "wait", onDone: { actions: ({ event }) => expectTypeOf(event.output).toEqualTypeOf<undefined>() } },
        { src: "monitor", input: { every: 1000 } },
        {
          src: "load",
          onSnapshot: {
            actions: ({ event }) => expectTypeOf(event.snapshot.context).toEqualTypeOf<{ load: number } | undefined>(),
          },
        },
      ],
      on: {
        Resize: { actions: assign({ size: ({ event }) => event.data.size }) },
        Restart: { actions: ({ event }) => expectTypeOf(event.data).toEqualTypeOf<undefined>() },
        lag: { actions: ({ event }) => expectTypeOf(event.seconds).toEqualTypeOf<number>() },
        "resource.changed": { actions: ({ context }) => expectTypeOf(context.resource.spec).toEqualTypeOf<Spec>() },
        "resource.deleting": {},
        "dependents.changed": {},
      },
    },
  },
});

// @ts-expect-error: the context needs a size
database.createMachine({ context: ({ input }) => input });
// @ts-expect-error: there is no such command
database.createStateConfig({ on: { Shrink: {} } });
// @ts-expect-error: the command's data has no such field
database.createStateConfig({ on: { Resize: { guard: ({ event }) => event.data.bytes > 0 } } });
// @ts-expect-error: a size is a number
database.createStateConfig({ entry: assign({ size: "large" }) });
// @ts-expect-error: the task needs its input
database.createStateConfig({ invoke: { src: "provision" } });
// @ts-expect-error: the task's input is of another type
database.createStateConfig({ invoke: { src: "provision", input: { size: "large" } } });
// @ts-expect-error: the callback's input is of another type
database.createStateConfig({ invoke: { src: "monitor", input: { every: "second" } } });
// @ts-expect-error: a phase is text
database.createStateConfig({ meta: { phase: 1 } });
// @ts-expect-error: a resource with no commands takes none
setup({ types: Bare.types() }).createStateConfig({ on: { Restart: {} } });
// @ts-expect-error: a context that was given no type has no fields of its own
setup({ types: Bare.types() }).createStateConfig({ entry: ({ context }) => context.size });
// @ts-expect-error: the spec has no such field
Database.task(({ resource }) => resource.spec.version);
// @ts-expect-error: there is no such way to resume
Database.task(() => {}, { resume: "skip" });
// @ts-expect-error: an event has a type
Database.callback(({ sendBack }) => sendBack({ seconds: 1 }));
// @ts-expect-error: a promise is not a stream
Database.observable(async () => 1);
