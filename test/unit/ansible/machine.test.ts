import { ClusterRole, ConfigMap, Namespace, Secret, Service } from "kubactor";
import { type Simulation, simulate } from "kubactor/testing";
import { describe, expect, test } from "vitest";
import { formatOpenFindings, listOpenFindings } from "../../../src/cli/commands/verify.ts";
import { createAnsibleController } from "../../../machines/ansible/controller.ts";
import type { PlaybookRequest } from "../../../machines/ansible/run/runner.ts";
import { kindIn } from "../../fixtures/ansible/kinds.ts";
import {
  counts,
  ensure,
  FINALIZER,
  createOperator,
  type Playbook,
  Site,
  createSettings,
} from "../../simulated/explore/ansible-world.ts";

const [MINUTE, HOUR] = [60_000, 3_600_000];
const PERIOD = "ansible.sdk.operatorframework.io/reconcile-period";
const STATUS = "/apis/example.com/v1/namespaces/default/sites/web/status";
const web = { metadata: { name: "web" }, spec: {} };
const succeeds: Playbook = () => ({ counts: counts() });
const followsSpec: Playbook = ({ resource }) => ({ counts: counts(), ...(resource.spec as object) });
const publishes: Playbook = async (_, api) => ({ counts: counts(Number(await ensure(api, "page", { a: "1" }))) });

async function play(
  { playbook = succeeds, entry = {}, flags = {}, crd = Site.crd },
  scenario: (cluster: Simulation, runs: PlaybookRequest[], status: () => Promise<any>) => Promise<void>,
) {
  const runs: PlaybookRequest[] = [];
  const operator = createOperator((request, ...apis) => (runs.push(request), playbook(request, ...apis)), entry, flags);
  const simulation = await simulate(operator, { crds: [crd] });
  await simulation.play((cluster) => scenario(cluster, runs, async () => (await cluster.get(Site, "web"))?.status));
}

const rows = ({ conditions }: any) =>
  Object.fromEntries(
    conditions.map(({ type, status, reason, message }: any) => [type, [status, reason, message].join("/")]),
  );
const annotate = (cluster: Simulation, key: string, value: string) =>
  cluster.edit(Site, "web", { metadata: { annotations: { [key]: value } } });

test.for([[{}], [{ finalizer: FINALIZER }]])("the chart for %j passes verify", ([entry]) => {
  expect(
    formatOpenFindings(listOpenFindings([createAnsibleController(createSettings(entry), async () => ({}))])),
  ).toEqual([]);
});

describe("status", () => {
  test("has the conditions of each moment, with true transition times", () =>
    play({ playbook: followsSpec }, async (cluster, _, status) => {
      const first = cluster.hold(Site, "reconcile");
      await cluster.create(Site, web);
      expect(await status()).toMatchObject({ phase: "Creating", ok: 0, completion: "0001-01-01T00:00:00" });
      expect(rows(await status())).toEqual({ Running: "True/Running/Running reconciliation" });
      await first.release();
      expect(rows(await status())).toEqual({
        Running: "True/Successful/Awaiting next reconciliation",
        Successful: "True/Successful/Last reconciliation succeeded",
        Failure: "False//",
      });

      await cluster.advance(MINUTE);
      const second = cluster.hold(Site, "reconcile");
      await cluster.edit(Site, "web", { spec: { failure: "It broke." } });
      expect(rows(await status())).toMatchObject({ Successful: "False/Successful/Last reconciliation succeeded" });
      await second.release();
      expect(await status()).toMatchObject({ phase: "Failed", reason: "It broke." });
      expect(rows(await status())).toEqual({
        Running: "False/Running/Running reconciliation",
        Successful: "False//",
        Failure: "True/Failed/It broke.",
      });
      for (const condition of (await status()).conditions) {
        expect(condition).toMatchObject({ lastTransitionTime: "2030-01-01T00:01:00Z", observedGeneration: 2 });
      }
    }));

  test("keeps a bounded history of changed counts, and a fresh completion", () => {
    let run = 0;
    const playbook = () => ({ counts: counts(Math.min(++run, 13), `2030-01-01T00:00:${10 + run}`) });
    return play({ playbook, entry: { reconcilePeriod: "1m" } }, async (cluster, _, status) => {
      await cluster.create(Site, web);
      expect((await status()).history).toEqual([{ ...counts(0, "0001-01-01T00:00:00"), ok: 0 }]);
      await cluster.advance(14 * MINUTE);
      expect((await status()).history.map(({ changed }: any) => changed)).toEqual([3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
      expect(await status()).toMatchObject({ changed: 13, completion: "2030-01-01T00:00:25" });
    });
  });

  test("leaves what a playbook writes, even under our names, and that starts no run", () => {
    const theirs = { phase: "Upgrading", history: ["v1"], url: "http://web" };
    const foreign = { type: "Served", status: "True", observedGeneration: 7, extra: "kept" };
    const playbook: Playbook = async (request, api, stranger) => {
      await api("PATCH", STATUS, { status: { ...theirs, conditions: [foreign] } });
      return followsSpec(request, api, stranger);
    };
    return play({ playbook }, async (cluster, runs, status) => {
      await cluster.create(Site, web);
      await cluster.edit(Site, "web", { spec: { failure: "It broke." } });
      expect(await status()).toMatchObject({
        ...theirs,
        reason: "It broke.",
        conditions: expect.arrayContaining([foreign]),
      });
      expect(runs).toHaveLength(2);
    });
  });

  test("carries on from what upstream left", () =>
    play({}, async (cluster, _, status) => {
      const old = { ...counts(9, "2019-01-01T00:00:00.1"), failures: 1 };
      const conditions = [{ type: "Successful", status: "True", reason: "Successful", message: "Earlier" }];
      const run = cluster.hold(Site, "reconcile");
      await cluster.restart(async () => {
        await cluster.create(Site, web);
        await cluster.edit(Site, "web", {
          status: { ...old, phase: "Failed", history: Array(500).fill(counts(1)), conditions },
        });
      });
      await run.release();
      expect(await status()).toMatchObject({
        phase: "Running",
        failures: 0,
        history: [...Array(9).fill(counts(1)), old],
      });
    }));

  test("is never written with manageStatus off, not even for an error", () =>
    play({ entry: { manageStatus: false } }, async (cluster, runs, status) => {
      await cluster.create(Site, { metadata: { name: "web", annotations: { [PERIOD]: "10" } } });
      expect([await status(), runs]).toEqual([undefined, []]);
      expect(await cluster.events(Site, "web")).toMatchObject([
        { type: "Warning", message: expect.stringContaining('"10" is not a duration') },
      ]);
    }));

  test("has only conditions without --legacy-status", () =>
    play({ flags: { legacyStatus: false } }, async (cluster, _, status) => {
      await cluster.create(Site, web);
      expect(Object.keys(await status())).toEqual(["conditions", "machine"]);
    }));

  test("gets what fits where the CRD has no room for a checkpoint, and a restart then runs again", () => {
    const { crd } = kindIn("example.com", "Site", {
      status: { type: "object", properties: { phase: { type: "string" } } },
    });
    return play({ crd, playbook: followsSpec }, async (cluster, runs, status) => {
      await cluster.create(Site, web);
      expect(await status()).toEqual({ phase: "Running" });
      await cluster.restart(() => cluster.edit(Site, "web", { spec: { failure: "It broke." } }));
      expect([await status(), runs.length]).toEqual([{ phase: "Failed" }, 2]);
    });
  });
});

describe("time", () => {
  test("the period outlasts restarts, which run and write nothing", () =>
    play({ playbook: publishes }, async (cluster, runs) => {
      await cluster.create(Site, web);
      const before = await cluster.get(Site, "web");
      await cluster.advance(9 * HOUR);
      await cluster.crash();
      await cluster.advance(HOUR - 1);
      expect([runs.length, await cluster.get(Site, "web")]).toEqual([1, before]);
      await cluster.advance(1);
      expect(runs).toHaveLength(2);
    }));

  test("an annotation beats the watch at once, the new spelling beats the old, and 0s turns the period off", () =>
    play({ entry: { reconcilePeriod: "1h" } }, async (cluster, runs) => {
      await cluster.create(Site, web);
      await cluster.advance(MINUTE);
      await annotate(cluster, "ansible.operator-sdk/reconcile-period", "1m30s");
      expect(runs).toHaveLength(1);
      await cluster.advance(30_000);
      expect(runs).toHaveLength(2);
      await annotate(cluster, PERIOD, "0s");
      await cluster.advance(100 * HOUR);
      expect(runs).toHaveLength(2);
    }));

  test("an unreadable period stops runs until it is corrected", () =>
    play({}, async (cluster, runs, status) => {
      await cluster.create(Site, web);
      await annotate(cluster, PERIOD, "1d");
      await cluster.advance(HOUR);
      expect([(await status()).phase, runs.length]).toEqual(["Failed", 1]);
      await annotate(cluster, PERIOD, "24h");
      expect([(await status()).phase, runs.length]).toEqual(["Running", 2]);
    }));

  test("failures back off from 2 s to 1000 s, and requeue_after takes the period's place once", () =>
    play({ playbook: followsSpec }, async (cluster, _, status) => {
      const delay = async () => Object.values<any>((await status()).machine.timers)[0].delay;
      await cluster.create(Site, { ...web, spec: { failure: "It broke." } });
      const delays: number[] = [];
      for (let turn = 0; turn < 11; turn++) await cluster.advance((delays[turn] = await delay()));
      expect(delays.map((ms) => ms / 1000)).toEqual([2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000]);
      await cluster.edit(Site, "web", { spec: { failure: null, requeueAfter: 5000 } });
      expect(await delay()).toBe(5000);
      await cluster.edit(Site, "web", { spec: { requeueAfter: null } });
      expect(await delay()).toBe(10 * HOUR);
    }));
});

describe("triggers", () => {
  test.for([
    [false, 1],
    [true, 2],
  ] as const)(
    "with watchAnnotationsChanges %s, an annotation leads to %i runs",
    ([watchAnnotationsChanges, expected]) =>
      play({ entry: { watchAnnotationsChanges } }, async (cluster, runs) => {
        await cluster.create(Site, web);
        await annotate(cluster, "note", "new");
        expect(runs).toHaveLength(expected);
      }),
  );

  test("a kind with no generation runs on any edit, but not for our finalizer", () =>
    play({ entry: { group: "", kind: "Secret", finalizer: FINALIZER } }, async (cluster, runs) => {
      await cluster.create(Secret, { metadata: { name: "a" } });
      expect(runs).toHaveLength(1);
      await cluster.edit(Secret, "a", { metadata: { labels: { a: "b" } } });
      expect(runs).toHaveLength(2);
    }));

  test("an integer beyond 2^53 in a watch's vars reaches the run with every digit", () =>
    play({ entry: { vars: { ids: [9007199254740993n] } } }, async (cluster, runs) => {
      await cluster.create(Site, web);
      expect(runs.map(({ vars }) => vars)).toEqual([{ ids: [9007199254740993n] }]);
    }));

  test("no more runs go on at once than --max-concurrent-reconciles", () =>
    play({}, async (cluster) => {
      let started = 0;
      cluster.replace(Site, "reconcile", ({ sleep }) => (started++, sleep(MINUTE)));
      for (const name of ["a", "b", "c"]) await cluster.create(Site, { metadata: { name } });
      expect(started).toBe(2);
      await cluster.advance(MINUTE);
      expect(started).toBe(3);
    }));
});

describe("dependents", () => {
  test("a stranger's edit starts a run, also one made while the operator is away, and the playbook's own never does", () => {
    let run = 0;
    const playbook: Playbook = async (_, api) => {
      await ensure(api, "page", { run: String(++run) });
      await ensure(api, "scratch", { a: "1" });
      await api("DELETE", "/api/v1/namespaces/default/configmaps/scratch");
      return {};
    };
    return play({ playbook }, async (cluster, runs) => {
      await cluster.create(Site, web);
      await cluster.create(ConfigMap, { metadata: { name: "unrelated" } });
      expect(runs).toHaveLength(1);
      await cluster.edit(ConfigMap, "page", { data: { run: "x" } });
      expect(runs).toHaveLength(2);
      await cluster.crash(() => cluster.delete(ConfigMap, "page"));
      expect([runs.length, (await cluster.get(ConfigMap, "page"))?.data]).toEqual([3, { run: "3" }]);
    });
  });

  test("an edit during a run is not missed", () => {
    let run = 0;
    const playbook: Playbook = async (_, api, stranger) => {
      await ensure(api, "page", { a: "1" });
      if (++run === 1) await ensure(stranger, "page", { a: "2" });
      return {};
    };
    return play({ playbook }, async (cluster, runs) => {
      await cluster.create(Site, web);
      expect([runs.length, (await cluster.get(ConfigMap, "page"))?.data]).toEqual([2, { a: "1" }]);
    });
  });

  test("a change of status alone starts no run", () => {
    const service = { metadata: { name: "web" }, spec: { ports: [{ port: 80 }] } };
    const playbook: Playbook = (_, api) => api("POST", "/api/v1/namespaces/default/services", service).then(() => ({}));
    return play({ playbook }, async (cluster, runs) => {
      await cluster.create(Site, web);
      await cluster.edit(Service, "web", { status: { conditions: [{ type: "A", status: "True" } as any] } });
      expect(runs).toHaveLength(1);
      await cluster.edit(Service, "web", { metadata: { labels: { a: "b" } } });
      expect(runs).toHaveLength(2);
    });
  });

  test("one that upstream made is watched once the playbook has read it", () =>
    play({ playbook: publishes }, async (cluster) => {
      await cluster.restart(async () => {
        await cluster.create(Site, web);
        const ownerReferences = [
          {
            apiVersion: Site.apiVersion,
            kind: "Site",
            name: "web",
            uid: (await cluster.get(Site, "web"))!.metadata.uid,
          },
        ];
        await cluster.create(ConfigMap, { metadata: { name: "page", ownerReferences }, data: { a: "1" } });
      });
      await cluster.delete(ConfigMap, "page");
      expect(await cluster.get(ConfigMap, "page")).toBeDefined();
    }));

  const everywhere: Playbook = async (_, api) => {
    await ensure(api, "far", { a: "1" }, "other");
    await api("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", { metadata: { name: "wide" } });
    return {};
  };
  test.for([
    [{}, [true, false]],
    [{ watchClusterScopedResources: true }, [true, true]],
    [{ watchDependentResources: false }, [false, false]],
    [{ blacklist: [{ version: "v1", kind: "ConfigMap" }] }, [false, false]],
  ] as const)("with %j, one in another namespace and a cluster-scoped one are repaired: %j", ([entry, expected]) =>
    play({ playbook: everywhere, entry }, async (cluster) => {
      await cluster.create(Namespace, { metadata: { name: "other" } });
      await cluster.create(Site, web);
      const far = { name: "far", namespace: "other" };
      await cluster.delete(ConfigMap, far);
      await cluster.delete(ClusterRole, "wide");
      expect([await cluster.get(ConfigMap, far), await cluster.get(ClusterRole, "wide")].map(Boolean)).toEqual(
        expected,
      );
    }),
  );

  test("those of a cluster-scoped resource are watched in every namespace", () =>
    play(
      { playbook: publishes, crd: kindIn("example.com", "Site", { scope: "Cluster" }).crd },
      async (cluster, runs) => {
        await cluster.create(Site, web);
        await cluster.delete(ConfigMap, "page");
        expect([runs.length, (await cluster.get(ConfigMap, "page"))?.metadata.ownerReferences]).toMatchObject([
          2,
          [{ name: "web" }],
        ]);
      },
    ));
});

describe("deletion", () => {
  const entry = { finalizer: FINALIZER, vars: { leaving: false, shared: 1 } };

  test("waits for the run, and the finalizer stays until its own run has succeeded", () =>
    play({ entry, playbook: followsSpec }, async (cluster, runs, status) => {
      const run = cluster.hold(Site, "reconcile");
      await cluster.create(Site, { ...web, spec: { failure: "It broke." } });
      await cluster.delete(Site, "web");
      expect(await cluster.path(Site, "web")).toEqual(["Creating"]);
      await run.release();
      await cluster.advance(2000);
      expect(runs.map(({ vars }) => vars)).toEqual([1, 2].map(() => ({ leaving: true, shared: 1 })));
      expect(rows(await status()).Failure).toBe("True/Failed/It broke.");

      await cluster.edit(Site, "web", { spec: { failure: null, requeueAfter: MINUTE } });
      await cluster.advance(MINUTE);
      expect(runs).toHaveLength(4);
      await cluster.edit(Site, "web", { spec: { requeueAfter: null } });
      expect(await cluster.get(Site, "web")).toBeUndefined();
    }));

  test("is finalized though the period is unreadable, and with no checkpoint runs nothing else first", () =>
    play({ entry: { ...entry, manageStatus: false } }, async (cluster, runs) => {
      await cluster.create(Site, { metadata: { name: "web", annotations: { [PERIOD]: "soon" } } });
      await cluster.restart(() => cluster.delete(Site, "web"));
      expect([await cluster.get(Site, "web"), runs.map(({ vars }) => vars.leaving)]).toEqual([undefined, [true]]);
    }));

  test("a resource that stops matching the selector has its finalizer's run only when it is deleted", () =>
    play({ entry: { ...entry, selector: { matchLabels: { team: "a" } } } }, async (cluster, runs) => {
      await cluster.create(Site, { metadata: { name: "other" } });
      await cluster.create(Site, { metadata: { name: "web", labels: { team: "a" } } });
      await cluster.edit(Site, "web", { metadata: { labels: { team: "b" } } });
      expect(runs.map(({ resource, vars }) => [resource.metadata.name, vars.leaving])).toEqual([["web", false]]);
      await cluster.delete(Site, "web");
      expect([await cluster.get(Site, "web"), runs.map(({ vars }) => vars.leaving)]).toEqual([
        undefined,
        [false, true],
      ]);
    }));

  test("a watch with no finalizer adds none", () =>
    play({}, async (cluster) => {
      await cluster.create(Site, web);
      expect((await cluster.get(Site, "web"))?.metadata.finalizers).toBeUndefined();
    }));
});
