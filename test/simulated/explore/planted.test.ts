import { randomUUID } from "node:crypto";
import { ApiError, ConfigMap, defineController, defineResource, Secret } from "kubactor";
import { type ExploreOptions, explore, type Simulation } from "kubactor/testing";
import { describe, expect, test } from "vitest";
import { assign, setup } from "xstate";
import { z } from "zod";

const Thing = defineResource({ group: "example.com", version: "v1", kind: "Thing", spec: z.object({}) });
const create = (cluster: Simulation) => cluster.create(Thing, { metadata: { name: "a" }, spec: {} });
const named = (name: string, data: Record<string, string> = {}) => ({ metadata: { name }, data });

type Cloud = { things: string[] };
type Task = Parameters<typeof Thing.task>[0];

/** A controller that runs `work` and rests, unless `states` says otherwise. */
function controllerOf(tasks: Record<string, Task>, states: object = {}, options: object = {}) {
  const actors = Object.fromEntries(Object.entries(tasks).map(([name, run]) => [name, Thing.task(run)]));
  const machine = setup({ types: Thing.types<any>(), actors }).createMachine({
    context: ({ input }) => input,
    initial: "Working",
    states: { Working: { invoke: { src: "work", onDone: "Done" } }, Done: {}, ...states },
  } as any);
  return defineController({ resource: Thing, machine, ...options });
}

const settings = { resource: ConfigMap, name: "settings", map: () => ["a"] };

interface Planted {
  controller(this: void, isMended: boolean, cloud: Cloud): ReturnType<typeof controllerOf>;
  scenario?(this: void, cluster: Simulation): Promise<unknown>;
  options?: Pick<ExploreOptions, "volatile" | "combined">;
  schedule: RegExp;
  says: string;
}

const BUGS: Record<string, Planted> = {
  "a create that is not idempotent": {
    controller: (isMended, cloud) =>
      controllerOf({
        work({ resource: { metadata } }) {
          if (!(isMended && cloud.things.includes(metadata.name))) cloud.things.push(metadata.name);
        },
      }),
    schedule: /^crash-after-task@1$/,
    says: 'outside: things is ["a","a"], not ["a"]',
  },

  "a clean-up that forgets a half-made child": {
    controller: (isMended, cloud) =>
      controllerOf(
        {
          async work({ kube }) {
            cloud.things = ["bucket"];
            await kube.apply(ConfigMap, named("address"));
          },
          remove: (_, isMade) => (isMended || isMade ? cloud.things.pop() : undefined),
        },
        {
          Working: {
            invoke: { src: "work", onDone: { target: "Done", actions: assign({ isMade: true }) }, onError: "Done" },
          },
          Done: { on: { "resource.deleting": "Removing" } },
          Removing: { invoke: { src: "remove", input: ({ context }: any) => context.isMade, onDone: "Gone" } },
          Gone: { type: "final" },
        },
      ),
    async scenario(cluster) {
      await create(cluster);
      await cluster.until(Thing, "a", "Done");
      await cluster.delete(Thing, "a");
    },
    schedule: /^lost-request@3$/,
    says: 'outside: things is ["bucket"], not []',
  },

  "work in an action, which runs at most once": {
    controller: (isMended, cloud) => {
      const register = () => void (cloud.things = ["registered"]);
      return controllerOf({ work: isMended ? register : () => {} }, isMended ? {} : { Done: { entry: register } });
    },
    schedule: /^crash-after-write@2$/,
    says: 'outside: things is [], not ["registered"]',
  },

  "a copy of a cached object that is never renewed": {
    controller: (isMended) =>
      controllerOf(
        {
          work: async ({ kube }) => kube.apply(ConfigMap, named("copy", (await kube.get(ConfigMap, "settings"))?.data)),
        },
        { Done: { on: isMended ? { "dependents.changed": "Working" } : {} } },
        { watches: [settings] },
      ),
    async scenario(cluster) {
      await cluster.create(ConfigMap, named("settings", { colour: "red" }));
      await create(cluster);
    },
    schedule: /^missed-event@1$/,
    says: 'ConfigMap default/copy: data is absent, not {"colour":"red"}',
  },

  "a wait for one edge of a watch": {
    controller: (isMended) => {
      const isDone = ({ context }: any) => context.dependents.get(ConfigMap, "settings")?.data.phase === "done";
      const when = ({ previous, current }: any) => previous?.data.phase === "running" && current?.data.phase === "done";
      const Working = isMended
        ? { always: { guard: isDone, target: "Done" } }
        : { on: { "dependents.changed": "Done" } };
      return controllerOf({}, { Working }, { watches: [{ ...settings, when }], recheck: false });
    },
    async scenario(cluster) {
      await create(cluster);
      await cluster.until(Thing, "a", "Working");
      await cluster.create(ConfigMap, named("settings", { phase: "running" }));
      await cluster.edit(ConfigMap, "settings", { data: { phase: "done" } });
      await cluster.until(Thing, "a", "Done");
    },
    schedule: /^missed-event@3$/,
    says: "Thing a has not reached Done within 1 h. It is in Working.",
  },

  "a conflict that is swallowed": {
    controller: (isMended) =>
      controllerOf({
        async work({ kube }) {
          const { resourceVersion } = (await kube.get(ConfigMap, "registry"))?.metadata ?? {};
          await kube
            .patch(ConfigMap, "registry", { metadata: { resourceVersion }, data: { a: "listed" } })
            .catch((error) => {
              if (isMended || !(error instanceof ApiError)) throw error;
            });
        },
      }),
    scenario: (cluster) => cluster.create(ConfigMap, named("registry")).then(() => create(cluster)),
    schedule: /^conflict@2$/,
    says: 'ConfigMap default/registry: data is absent, not {"a":"listed"}',
  },

  "a password that is kept only for as long as its run's id is": {
    controller: (isMended) =>
      controllerOf({
        async work({ kube, runId }) {
          const made = await kube.get(Secret, "a");
          if (isMended ? made : made?.metadata.labels?.run === runId) return;
          await kube.apply(Secret, {
            metadata: { name: "a", labels: { run: runId } },
            stringData: { password: randomUUID() },
          });
        },
      }),
    async scenario(cluster) {
      let first: string | undefined;
      cluster.invariant("the password never changes", ({ get }) => {
        const password = get(Secret, "a")?.data?.password;
        return password === (first ??= password);
      });
      await create(cluster);
    },
    options: { volatile: ["Secret.data.password"] },
    schedule: /^lost-status@2$/,
    says: 'The invariant "the password never changes" does not hold.',
  },

  "giving up after one retry, which takes two faults to show": {
    controller: (isMended) =>
      controllerOf(
        { work: ({ kube }) => kube.apply(ConfigMap, named("child")) },
        {
          Working: { invoke: { src: "work", onDone: "Done", onError: "Retrying" } },
          Retrying: { invoke: { src: "work", onDone: "Done", onError: isMended ? undefined : "Failed" } },
          Failed: {},
        },
      ),
    options: { combined: 100 },
    schedule: /^lost-\w+@\d,lost-\w+@\d$/,
    says: 'Thing default/a: status.phase is "Failed", not "Done"',
  },
};

describe.each(Object.entries(BUGS))("%s", (_, { controller, scenario = create, options, schedule, says }) => {
  const run = (isMended: boolean, more?: Pick<ExploreOptions, "replay" | "combined">) =>
    explore(({ outside }) => controller(isMended, outside), scenario, {
      outside: (): Cloud => ({ things: [] }),
      ...options,
      ...more,
    });

  test("is caught by a schedule that replays, which the mended version passes with all others", async () => {
    const { message } = await run(false).then(
      () => expect.unreachable("It was not caught."),
      (error) => error,
    );
    const replay = JSON.parse(/replay: (.*)/.exec(message)?.[1] ?? expect.unreachable(message));
    expect(replay.join(), message).toMatch(schedule);
    expect(message).toContain(says);
    await expect(run(false, { replay })).rejects.toThrow(says);

    expect(await run(true, { replay })).toHaveProperty("schedules", 1);
    expect((await run(true, { combined: 5 })).schedules).toBeGreaterThan(10);
  });
});
