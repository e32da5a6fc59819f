import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { parse } from "yaml";
import { computeHeapLimit } from "../../src/cli/deploy/resources.ts";
import { AWKWARD, UNPRINTABLE } from "../fixtures/shipped.ts";
import { ROOT, runCli } from "../support/cli.ts";
import { createHelm, parseObjects, writeChart } from "../support/helm.ts";
import { HELM_VERSIONS } from "../support/programs/helm.ts";

const DIGEST = `sha256:${"a".repeat(64)}`;
const SHIPPED = ["test/fixtures/shipped.ts", "--image", "example.com/shipped:1.2.3"];
const FIXED = ["--bind-role", "{{ mine }}", "-l", "app"];

const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
afterAll(() => rmSync(folder, { recursive: true, force: true }));
const helms = await Promise.all(HELM_VERSIONS.map((version) => createHelm(version, folder)));
const helm = helms.at(-1)!;
let count = 0;
const nextPath = () => join(folder, `file-${count++}`);
let written: Promise<string> | undefined;
const shipped = () => (written ??= writeChart(nextPath(), [...SHIPPED, ...FIXED]));

function toArgs(chart: string, values: object) {
  const file = nextPath();
  const escape = (found: string) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeFileSync(file, JSON.stringify(values).replace(/[\u007f-\u009f\u2028]/g, escape));
  return ["template", "release", chart, "-n", "ops", "-f", file];
}
const render = async (chart: string, values: object, using = helm) =>
  parseObjects(await using(...toArgs(chart, values)));
const find = (objects: any[], wanted: string) => objects.find(({ kind }) => kind === wanted);
const containerOf = (objects: any[]) => find(objects, "Deployment").spec.template.spec.containers[0];

/** Leaves out what only a release has: who manages it, and what happens when it is uninstalled. */
function normalize(objects: any[]) {
  const drop = (key: string, value: any) => {
    if (key === "app.kubernetes.io/managed-by" || key === "helm.sh/resource-policy") return undefined;
    return key === "annotations" && Object.keys(value).join() === "helm.sh/resource-policy" ? undefined : value;
  };
  const identify = ({ kind, metadata }: any) => `${kind} ${metadata.namespace} ${metadata.name}`;
  const shared = objects.filter(({ metadata }) => !metadata.name.includes("-uninstall"));
  return JSON.parse(JSON.stringify(shared, drop)).sort((a: any, b: any) => identify(a).localeCompare(identify(b)));
}

async function expectAgreement(chart: string, values: object, flags: string[]) {
  const { stdout, stderr, code } = await runCli(["manifests", ...flags, "-n", "ops"]);
  expect(code, stderr).toBe(0);
  const printed = parseObjects(stdout);
  for (const one of helms) expect(normalize(await render(chart, values, one))).toEqual(normalize(printed));
  return printed;
}

const EVERYTHING = [
  ...`--image localhost:5000/other:7@${DIGEST} --name other --shards 3 --watch-namespace b,ops,default,123`.split(" "),
  ..."--image-pull-secret login --cpu-request 1 --cpu-limit 2 --memory-request 1Gi --memory-limit 1.5Gi".split(" "),
  ..."--metrics-secure --quota 20000000 --loud false --region EU --contact a@example.com --tag no --tag".split(" "),
  AWKWARD,
  "--greeting",
  UNPRINTABLE,
];

test("with its own values, the chart is what manifests prints, and a schema's text stays text", async () => {
  const printed = await expectAgreement(await shipped(), {}, [...SHIPPED, ...FIXED]);
  const { spec } = find(printed, "CustomResourceDefinition").spec.versions[0].schema.openAPIV3Schema.properties;
  expect(spec.properties.text).toMatchObject({ default: AWKWARD, description: AWKWARD });
  expect(find(printed, "PodDisruptionBudget").spec).toMatchObject({
    maxUnavailable: 1,
    selector: find(printed, "Deployment").spec.selector,
  });
});

test("each value does what its flag does, and a flag becomes the chart's own value", async () => {
  const values = {
    image: { repository: "localhost:5000/other", tag: 7, digest: DIGEST },
    fullnameOverride: "other",
    shards: 3,
    watchNamespaces: ["b", "ops", "default", "123"],
    imagePullSecrets: [{ name: "login" }],
    resources: { requests: { cpu: "1", memory: "1Gi" }, limits: { cpu: "2", memory: "1.5Gi" } },
    metrics: { secure: true },
    options: {
      quota: 20_000_000,
      loud: false,
      region: "EU",
      contact: "a@example.com",
      tag: ["no", AWKWARD],
      greeting: UNPRINTABLE,
    },
  };
  const flags = [...SHIPPED, ...FIXED, ...EVERYTHING];
  const printed = await expectAgreement(await shipped(), values, flags);
  expect(normalize(await render(await writeChart(nextPath(), flags), {}))).toEqual(normalize(printed));
  const [{ image, args, env }] = find(printed, "StatefulSet").spec.template.spec.containers;
  expect(image).toBe(`localhost:5000/other:7@${DIGEST}`);
  expect(args).toEqual(expect.arrayContaining([`--sidecar-image=${image}`, `--tag=${AWKWARD.split("$").join("$$")}`]));
  expect(env).toContainEqual({ name: "NODE_OPTIONS", value: "--max-old-space-size=1104" });
});

test("the charts of the built-in operators pass the linter, and Terraform's Jobs follow a digest", async () => {
  const watches = `${ROOT}machines/ansible/examples/greeter/watches.yaml`;
  const others = ["secretgen", "endpoints", "website", "game", "ansible", "--watches-file", watches, "--image", "x"];
  const charts = await Promise.all(
    [others, ["terraform", "--image", "x:1"]].map((args) => writeChart(nextPath(), args)),
  );
  for (const one of helms) await one("lint", "--strict", ...charts, await shipped());
  await expectAgreement(charts[0]!, { replicas: 3 }, [...others, "--replicas", "3"]);
  const image = `x@${DIGEST}`;
  const printed = await expectAgreement(charts[1]!, { image: { tag: "", digest: DIGEST } }, [
    "terraform",
    "--image",
    image,
  ]);
  expect(containerOf(printed)).toMatchObject({ image, args: expect.arrayContaining([`--runner-image=1.11=${image}`]) });
});

test("the values that have no flag reach the Pod as they are", async () => {
  const scheduling = {
    nodeSelector: { disk: "ssd" },
    tolerations: [{ key: "a", operator: "Exists" }],
    affinity: { podAntiAffinity: {} },
    topologySpreadConstraints: [{ maxSkew: 2, topologyKey: "zone" }],
    priorityClassName: "high",
  };
  const [annotations, variable] = [
    { note: '{{ fail "ran" }} <no value>\n---' },
    { name: "NODE_OPTIONS", value: "--a" },
  ];
  const objects = await render(await shipped(), {
    ...scheduling,
    image: { pullPolicy: "Never" },
    podLabels: { team: "a", "app.kubernetes.io/name": "ignored" },
    podAnnotations: annotations,
    serviceAccount: { annotations },
    resources: { limits: { memory: "1Gi" } },
    extraArgs: ["--log-level=debug"],
    extraEnv: [variable],
    extraVolumes: [{ name: "ca", secret: { secretName: "ca" } }],
    extraVolumeMounts: [{ name: "ca", mountPath: "/ca" }],
    options: { sidecarImage: "mine" },
    podDisruptionBudget: { enabled: false },
    crds: { enabled: false },
  });
  expect(find(objects, "Deployment").spec.template).toMatchObject({
    metadata: { labels: { team: "a", "app.kubernetes.io/name": "parcel-operator" }, annotations },
    spec: { ...scheduling, volumes: [{ name: "tmp" }, { name: "ca" }] },
  });
  expect(containerOf(objects)).toMatchObject({
    imagePullPolicy: "Never",
    args: expect.arrayContaining(["--sidecar-image=mine", "--log-level=debug"]),
    env: [{}, {}, variable],
    volumeMounts: [{ name: "tmp" }, { name: "ca" }],
  });
  expect(find(objects, "ServiceAccount").metadata.annotations).toEqual(annotations);
  expect(objects.filter(({ kind }) => /Budget|Definition|Policy|ConfigMap/.test(kind))).toEqual([]);
});

test.for([
  ["192Mi", 96],
  ["1G", 666],
  [536_870_912, 336],
] as const)("a memory limit of %s gives a heap of %d MiB", async ([memory, heap]) => {
  const { env } = containerOf(await render(await shipped(), { resources: { requests: null, limits: { memory } } }));
  expect([env.at(-1).value, computeHeapLimit(String(memory))]).toEqual([`--max-old-space-size=${heap}`, heap]);
});

test("the ServiceMonitor fits the Service, and the PrometheusRule has the alerts for these Pods alone", async () => {
  const [enabled, own] = [
    { enabled: true, labels: { release: "stack" } },
    { alert: "Mine", expr: "up == 0" },
  ];
  const values = { serviceMonitor: enabled, prometheusRule: { ...enabled, extraRules: [own] } };
  const objects = await render(await shipped(), { ...values, metrics: { secure: true } });
  const { metadata, spec } = find(objects, "ServiceMonitor");
  expect([metadata.labels, spec.endpoints]).toMatchObject([enabled.labels, [{ scheme: "https", honorLabels: true }]]);
  expect(objects.find((one) => one.kind === "Service" && one.metadata.name === "parcel-operator")).toMatchObject({
    metadata: { labels: spec.selector.matchLabels },
    spec: { ports: [{ name: spec.endpoints[0].port, port: 8443 }] },
  });
  const plain = find(await render(await shipped(), values), "ServiceMonitor");
  expect(plain.spec.endpoints).toEqual([{ port: "metrics", honorLabels: true, scheme: "http" }]);

  const rule = find(objects, "PrometheusRule").spec;
  expect(rule.groups[0].rules.at(-1)).toEqual(own);
  // The series of the alerts' own test are given twice. Only one set is from these Pods.
  const [{ interval, input_series, promql_expr_test }] = parse(
    readFileSync(`${ROOT}test/fixtures/alerts.yaml`, "utf8"),
  ).tests;
  const series = ["ops", "elsewhere"].flatMap((namespace) =>
    input_series.map((one: any) => ({
      ...one,
      series: one.series.replace("{", `{job="parcel-operator",namespace="${namespace}",`),
    })),
  );
  const [rules, tests] = [nextPath(), nextPath()];
  writeFileSync(rules, JSON.stringify(rule));
  writeFileSync(
    tests,
    JSON.stringify({ rule_files: [rules], tests: [{ interval, input_series: series, promql_expr_test }] }),
  );
  const { stdout, stderr } = spawnSync("promtool", ["test", "rules", tests], { encoding: "utf8" });
  expect(stdout + stderr).toContain("SUCCESS");
});

test.for([
  [{ replica: 2 }, "replica"],
  [{ watchNamespaces: ["a,b"] }, "watchNamespaces"],
  [{ image: { digest: "sha256:abc" } }, "digest"],
  [{ image: { tag: 1.1 } }, "tag"],
  [{ options: { quota: 0 } }, "quota"],
  [{ options: { greting: "a" } }, "greting"],
  [{ options: { release: "first" } }, "write the chart again with --release"],
  [{ options: { group: "other.example.com" } }, "write the chart again with --group"],
  [{ resources: { limits: { memory: "512m" } } }, "memory"],
  [{ resources: { limits: { memory: "64Mi" } } }, "must be at least 192Mi"],
] as const)("Helm refuses %j", async ([values, message]) => {
  const refused = await helm.attempt(...toArgs(await shipped(), values));
  expect(refused).toMatchObject({ failed: true, stderr: expect.stringContaining(message) });
});

test("a chart is written again in place, where a new tag cannot hide behind its digest", async () => {
  const chart = await writeChart(nextPath(), ["website", "--image", "x"]);
  writeFileSync(join(chart, "templates/mine.yaml"), "");
  await writeChart(chart, ["website", "--image", `x:v2.0.1@${DIGEST}`]);
  expect(readdirSync(join(chart, "templates"))).toContain("mine.yaml");
  expect(parse(readFileSync(join(chart, "Chart.yaml"), "utf8"))).toMatchObject({
    version: "2.0.1",
    appVersion: "v2.0.1",
  });
  expect(containerOf(await render(chart, {})).image).toBe(`x:v2.0.1@${DIGEST}`);
  expect((await helm.attempt(...toArgs(chart, { image: { tag: "v3" } }))).stderr).toContain("image.digest still pins");
  expect(containerOf(await render(chart, { image: { tag: "v3", digest: "" } })).image).toBe("x:v3");
});

test.for([
  ["--image x", "with -n, or --helm"],
  ["--image x -n a --helm b", "cannot be used with"],
  ["--image x --helm test/fixtures", "neither empty nor a chart that kubactor wrote"],
  ["--image x@sha256:abc -n a", "64 small hexadecimal digits"],
  ["--image https://example.com/x -n a", "Give NAME, NAME:TAG"],
  ["--image x -n a --memory-limit 512m", "such as 512Mi"],
  ["--image x -n a --memory-limit 100Mi", "--memory-limit must be at least 192Mi"],
  ["--image x -n a --cpu-request 2 --cpu-limit 1500m", "must not be above --cpu-limit"],
])("manifests %s is refused", async ([flags, message]) => {
  const { code, stderr } = await runCli(["manifests", "website", ...flags!.split(" ")]);
  expect([code, stderr]).toEqual([1, expect.stringContaining(message!)]);
});

test("a default request gives way to a lower limit", async () => {
  const { stdout } = await runCli(["manifests", "website", "--image", "x", "-n", "a", "--cpu-limit", "50m"]);
  expect(containerOf(parseObjects(stdout)).resources).toEqual({
    requests: { cpu: "50m", memory: "192Mi" },
    limits: { cpu: "50m" },
  });
});
