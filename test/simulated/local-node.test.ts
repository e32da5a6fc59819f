import { DaemonSet, Deployment, Job, PersistentVolumeClaim, Pod, StatefulSet } from "kubactor";
import { type Cluster, explore, type Simulation, simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import blog, { Blog } from "../../machines/game/blog/index.ts";

const diary = { metadata: { name: "diary" }, spec: { image: "blog:1" } };
const annotate = (value: string | null): any => ({ metadata: { annotations: { "kubactor.dev/local-node": value } } });
const podSpec = (image = "a:1", more: object = {}) => ({ containers: [{ name: "main", image }], ...more });
const workload = (more: object = {}): any => ({
  metadata: { name: "a" },
  spec: {
    selector: { matchLabels: { app: "a" } },
    template: { metadata: { labels: { app: "a" } }, spec: podSpec() },
    ...more,
  },
});
const newImage = (image: string, more: object = {}): any => ({ spec: { template: { ...more, spec: podSpec(image) } } });
const images = async (cluster: Cluster) => (await cluster.list(Pod)).map(({ spec }) => spec?.containers[0]?.image);
const statusOf = async (cluster: Cluster, kind: any): Promise<any> => (await cluster.get<any>(kind, "a"))?.status;
const conditionOf = async (cluster: Cluster, kind: any, type: string) =>
  (await statusOf(cluster, kind)).conditions?.find((one: any) => one.type === type);

async function play(scenario: (cluster: Simulation) => Promise<unknown>) {
  const cluster = await simulate(blog, { workloads: true });
  await cluster.play(() => scenario(cluster));
}

test("without the option, no workload comes up", async () => {
  await (await simulate(blog)).play(async (cluster) => {
    await cluster.create(Deployment, workload());
    expect([await cluster.list(Pod), await statusOf(cluster, Deployment)]).toEqual([[], {}]);
  });
});

test("a Blog is Ready when create resolves, and a Pod of it can be failed", () =>
  play(async (cluster) => {
    const start = cluster.now();
    await cluster.create(Blog, diary);
    expect([(await cluster.get(Blog, "diary"))?.status?.phase, cluster.now()]).toEqual(["Ready", start]);
    expect((await cluster.get(PersistentVolumeClaim, "data-diary-db-0"))?.status?.phase).toBe("Bound");
    await cluster.edit(Pod, "diary-db-0", annotate("fail"));
    expect((await cluster.get(StatefulSet, "diary-db"))?.status?.readyReplicas).toBe(0);
    expect((await cluster.get(Blog, "diary"))?.status?.phase).not.toBe("Ready");
    await cluster.edit(Pod, "diary-db-0", annotate(null));
    expect((await cluster.get(Blog, "diary"))?.status?.phase).toBe("Ready");
  }));

test("a Blog ends with the same Pods after a crash, a lost status or a restored store", async () => {
  const { schedules } = await explore(
    blog,
    async (cluster) => {
      await cluster.create(Blog, diary);
      await cluster.until(Blog, "diary", "Ready");
      expect(await cluster.list(Pod)).toHaveLength(4);
    },
    {
      workloads: true,
      combined: 3,
      skip: [
        "crash-before-write",
        "crash-before-task",
        "crash-after-task",
        "lost-request",
        "lost-answer",
        "conflict",
        "stale-cache",
        "missed-event",
      ],
      include: ["restored-store"],
      volatile: ["Secret.data.POSTGRES_PASSWORD"],
    },
  );
  expect(schedules).toBeGreaterThan(20);
});

test("a Deployment keeps its old Pods through a bad roll-out, misses its deadline, and recovers", () =>
  play(async (cluster) => {
    await cluster.create(Deployment, workload({ replicas: 3 }));
    cluster.invariant(
      "two Pods serve",
      ({ list }) => list(Pod).filter(({ status }) => status?.containerStatuses?.[0]?.ready).length >= 2,
    );
    await cluster.edit(Deployment, "a", newImage("a:2", annotate("unready")));
    expect(await statusOf(cluster, Deployment)).toMatchObject({
      replicas: 4,
      updatedReplicas: 1,
      availableReplicas: 3,
    });
    await cluster.advance(599_000);
    expect(await conditionOf(cluster, Deployment, "Progressing")).toMatchObject({ status: "True" });
    await cluster.advance(1000);
    expect(await conditionOf(cluster, Deployment, "Progressing")).toMatchObject({ reason: "ProgressDeadlineExceeded" });

    await cluster.edit(Deployment, "a", newImage("a:3", annotate(null)));
    expect(await images(cluster)).toEqual(["a:3", "a:3", "a:3"]);
    expect(await conditionOf(cluster, Deployment, "Progressing")).toMatchObject({ reason: "NewReplicaSetAvailable" });
    await cluster.edit(Deployment, "a", { spec: { replicas: 2 } });
    expect(await statusOf(cluster, Deployment)).toMatchObject({ observedGeneration: 4, replicas: 2, readyReplicas: 2 });
  }));

test("a Deployment with the strategy Recreate never has two versions, and a paused one keeps its version", () =>
  play(async (cluster) => {
    cluster.invariant(
      "one version",
      ({ list }) => new Set(list(Pod).map(({ spec }) => spec?.containers[0]?.image)).size < 2,
    );
    await cluster.create(Deployment, workload({ replicas: 2, strategy: { type: "Recreate" } }));
    await cluster.edit(Deployment, "a", { spec: { ...newImage("a:2").spec, paused: true } });
    expect(await images(cluster)).toEqual(["a:1", "a:1"]);
    await cluster.edit(Deployment, "a", { spec: { paused: false } });
    expect(await images(cluster)).toEqual(["a:2", "a:2"]);
  }));

test("a StatefulSet rolls from its last Pod down to its partition, and keeps its claims", () =>
  play(async (cluster) => {
    const updateStrategy = { rollingUpdate: { partition: 1 } };
    const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: {} }];
    await cluster.create(StatefulSet, workload({ replicas: 3, updateStrategy, volumeClaimTemplates }));
    await cluster.edit(StatefulSet, "a", newImage("a:2", annotate("unready")));
    expect(await images(cluster)).toEqual(["a:1", "a:1", "a:2"]);
    await cluster.edit(Pod, "a-2", annotate(null));
    await cluster.edit(Pod, "a-1", annotate(null));
    expect(await images(cluster)).toEqual(["a:1", "a:2", "a:2"]);
    expect(await statusOf(cluster, StatefulSet)).toMatchObject({
      readyReplicas: 3,
      updatedReplicas: 2,
      currentReplicas: 1,
    });
    await cluster.edit(StatefulSet, "a", { spec: { replicas: 1 } });
    expect([await images(cluster), (await cluster.list(PersistentVolumeClaim)).length]).toEqual([["a:1"], 3]);
  }));

test("a DaemonSet's Pod is replaced after an edit", () =>
  play(async (cluster) => {
    await cluster.create(DaemonSet, workload());
    await cluster.edit(DaemonSet, "a", newImage("a:2"));
    expect(await images(cluster)).toEqual(["a:2"]);
    expect(await statusOf(cluster, DaemonSet)).toMatchObject({ updatedNumberScheduled: 1, numberAvailable: 1 });
  }));

test.for([
  ["fail", { failed: 7 }, "BackoffLimitExceeded"],
  ["unready", { active: 1 }, "DeadlineExceeded"],
] as const)("a Job whose Pods are annotated with %s fails", ([value, counts, reason]) =>
  play(async (cluster) => {
    const template = { ...annotate(value), spec: podSpec("a:1", { restartPolicy: "Never" }) };
    await cluster.create(Job, { metadata: { name: "a" }, spec: { activeDeadlineSeconds: 60, template } });
    expect(await statusOf(cluster, Job)).toMatchObject(counts);
    await cluster.advance(60_000);
    expect(await conditionOf(cluster, Job, "Failed")).toMatchObject({ status: "True", reason });
  }),
);

test("a misspelt annotation keeps a Pod waiting, and says why", () =>
  play(async (cluster) => {
    await cluster.create(Pod, { metadata: { name: "a", ...annotate("failed").metadata }, spec: podSpec() });
    const { phase, containerStatuses } = await statusOf(cluster, Pod);
    expect([phase, containerStatuses[0].state.waiting.message]).toEqual([
      "Pending",
      'The annotation kubactor.dev/local-node is "failed". Set it to fail or unready, or remove it.',
    ]);
  }));
