import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { ClusterRoleBinding, ConfigMap, externalResource } from "kubactor";
import { expect, test } from "vitest";
import { ROOT } from "../../support/cli.ts";
import { deploy } from "../../support/deploy.ts";
import { createUser } from "../../support/user.ts";
import { createWorld, unique } from "../../support/world.ts";
import { endConversionWithTest } from "../versions/releases.ts";

async function scrape(port: number, token?: string) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const request = get(`https://127.0.0.1:${port}/metrics`, { headers, rejectUnauthorized: false, agent: false });
  const [response] = await once(request, "response");
  return `${response.statusCode} ${(await response.toArray()).join("")}`;
}

test("with --metrics-secure, only a holder of the printed role reads the metrics", async () => {
  const world = await createWorld();
  const {
    home,
    startPod,
    token: own,
  } = await deploy(world, ["game", "--watch-namespace", world.namespace, "--metrics-secure"]);
  const { metricsPort: port, ...pod } = await startPod("game");
  const { token } = await createUser(world);
  await expect(pod.readMetrics()).rejects.toThrow("fetch failed");
  const refusals = await Promise.all([undefined, "unknown", token, own].map((one) => scrape(port, one)));
  expect(refusals.map((text) => text.slice(0, 3))).toEqual(["401", "401", "403", "403"]);

  await world.create(ClusterRoleBinding, unique("reader"), {
    roleRef: { kind: "ClusterRole", name: `${home}:game-operator:read-metrics` },
    subjects: [{ kind: "ServiceAccount", name: "user", namespace: world.namespace }],
  });
  await expect.poll(() => scrape(port, token)).toMatch(/^200 .*kubactor_build_info/s);

  await world.delete(ClusterRoleBinding, `${home}:game-operator:review-metrics-readers`);
  await expect
    .poll(() => scrape(port, token))
    .toBe("503 The caller could not be checked. The log of this process says why.\n");
  await pod.untilSays("Cannot check a caller of the metrics");
  expect(pod.output.stderr).not.toContain(token);

  const flags = ["--metrics-require-rbac=false"];
  const open = await startPod("open", { flags, awaited: "Serving /metrics" });
  expect(await scrape(open.metricsPort)).toMatch(/^200 /);
});

test("each query of the dashboard finds series in a real process's metrics, with the labels of its legend", async () => {
  const world = await createWorld();
  const group = `${unique("dashboard")}.example.com`;
  const Parcel = externalResource(`${group}/v1`, "Parcel", { plural: "parcels" });
  endConversionWithTest(world, `parcels.${group}`);
  const { startPod } = await deploy(world, [
    "test/fixtures/shipped.ts",
    "--group",
    group,
    "--watch-namespace",
    world.namespace,
  ]);
  const pod = await startPod("parcel");
  const hasSeries = (name: string) => pod.readMetrics().then((text) => text.includes(`\n${name}{`));
  await world.create(Parcel, "a", { spec: {} });
  await world.untilPhase(Parcel, "a", "Ready");
  const undoChild = () => world.patch(ConfigMap, "a", { data: { text: "other" } });
  await expect.poll(() => undoChild().then(() => hasSeries("kubactor_write_conflicts_total"))).toBe(true);
  await world.create(Parcel, "b", { spec: { text: "fail" } });
  await expect.poll(() => hasSeries("kubactor_task_failures_total")).toBe(true);
  await world.create(Parcel, "c", { spec: { text: "hang" } });
  await expect.poll(pod.readMetrics).toContain('health="working"');
  world.proxy.expire("/configmaps");
  await expect.poll(() => hasSeries("kubactor_watch_restarts_total")).toBe(true);
  await world.kubectl("get", `parcels.v1alpha1.${group}`);

  // Prometheus adds these labels. Each value grows steadily from 0, so that rates and quantiles have something to show.
  const target = 'namespace="ops",job="operator",instance="pod"';
  const input_series = [...(await pod.readMetrics()).matchAll(/^(\w+)(?:\{(.*)\})? ([\d.]+)$/gm)].map(
    ([, name, labels = "", value]) => ({ series: `${name}{${target},${labels}}`, values: `0+${value}x5` }),
  );
  const { panels, templating } = JSON.parse(readFileSync(`${ROOT}deploy/dashboard.json`, "utf8"));
  const queries: { expr: string; labels: string[] }[] = [
    ...panels
      .flatMap(({ targets = [] }: any) => targets)
      .map(({ expr, legendFormat = "" }: any) => ({
        // A fallback would hide a query that finds nothing.
        expr: expr.replace(/ or 0 \* .*/, ""),
        labels: legendFormat.match(/(?<=\{\{)\w+/g) ?? [],
      })),
    ...panels.flatMap(({ targets = [] }: any) => targets).map(({ expr }: any) => ({ expr, labels: [] })),
    ...templating.list
      .filter(({ type }: any) => type === "query")
      .map(({ query }: any) => /^label_values\((.*), (\w+)\)$/.exec(query)!)
      .map(([, expr, label]: string[]) => ({ expr, labels: [label] })),
  ];
  expect(queries.length).toBeGreaterThan(50);
  const variables: Record<string, string> = {
    namespace: "ops",
    job: "operator",
    controller: "parcel.*",
    __rate_interval: "5m",
  };
  const promql_expr_test = queries.map(({ expr, labels }) => {
    const filled = expr.replace(/\$(\w+)/g, (_, name) => variables[name]!);
    // A series that lacks a label matches vector(0) on it, and is dropped.
    const labelled = [`((${filled}) >= 0)`, ...labels.map((label) => `unless on (${label}) vector(0)`)].join(" ");
    return { expr: `count(${labelled}) > bool 0`, eval_time: "5m", exp_samples: [{ labels: "{}", value: 1 }] };
  });
  const file = `${world.folder}/queries.json`;
  writeFileSync(file, JSON.stringify({ tests: [{ interval: "1m", input_series, promql_expr_test }] }));
  const { stdout, stderr } = spawnSync("promtool", ["test", "rules", file], { encoding: "utf8" });
  expect(stdout + stderr).toContain("SUCCESS");
});
