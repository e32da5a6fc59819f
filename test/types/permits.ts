import { AnyKind, type KubeObject, type ObjectOf } from "kubactor";
import { expectTypeOf } from "vitest";
import { setup } from "xstate";
import { Database } from "./shared.ts";

const turn = Database.permit({
  name: "upgrades",
  limit: 2,
  key: ({ spec }) => {
    expectTypeOf(spec.engine).toEqualTypeOf<"postgres" | "mysql">();
    return spec.secret;
  },
  rank: ({ spec }) => {
    expectTypeOf(spec.replicas).toEqualTypeOf<number>();
    return spec.replicas;
  },
  window: ({ spec }) => (spec.secret ? { cron: "0 3 * * *", duration: "2h", timeZone: spec.secret } : undefined),
});
const nightly = Database.schedule((resource) => {
  expectTypeOf(resource.spec).toEqualTypeOf<ObjectOf<typeof Database>["spec"]>();
  return resource.spec.secret ? { cron: resource.spec.secret } : undefined;
});

setup({ types: Database.types(), actors: { turn, nightly } }).createMachine({
  context: ({ input }) => input,
  invoke: [
    { src: "turn", onDone: { actions: ({ event }) => expectTypeOf(event.output).toEqualTypeOf<undefined>() } },
    { src: "nightly", onDone: { actions: ({ event }) => expectTypeOf(event.output).toEqualTypeOf<undefined>() } },
  ],
});

AnyKind.permit({ name: "a", limit: 1, key: (resource) => void expectTypeOf(resource).toEqualTypeOf<KubeObject>() });
AnyKind.schedule((resource) => void expectTypeOf(resource).toEqualTypeOf<KubeObject>());

// @ts-expect-error: a permit needs a limit
Database.permit({ name: "a" });
// @ts-expect-error: the option is `window`
Database.permit({ name: "a", limit: 1, windows: () => undefined });
// @ts-expect-error: the spec has no such field
Database.permit({ name: "a", limit: 1, key: ({ spec }) => spec.zone });
// @ts-expect-error: a key is a text
Database.permit({ name: "a", limit: 1, key: ({ spec }) => spec.replicas });
// @ts-expect-error: a rank is a number
Database.permit({ name: "a", limit: 1, rank: ({ spec }) => spec.engine });
// @ts-expect-error: a window needs a duration
Database.permit({ name: "a", limit: 1, window: () => ({ cron: "0 3 * * *" }) });
// @ts-expect-error: a schedule is a function of the resource
Database.schedule({ cron: "0 3 * * *" });
// @ts-expect-error: the field is `cron`
Database.schedule(() => ({ crontab: "0 3 * * *" }));
// @ts-expect-error: the spec has no such field
Database.schedule(({ spec }) => ({ cron: spec.cron }));
