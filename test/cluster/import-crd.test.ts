import { writeFileSync } from "node:fs";
import { Namespace } from "kubactor";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { folderWith } from "../fixtures/operands/folder.ts";
import { runCli, startCli } from "../support/cli.ts";
import { compile, projectWith } from "../support/compile.ts";
import { createWorld, unique } from "../support/world.ts";

const text = { type: "string" };
const anything = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
const spec = {
  type: "object",
  required: ["size", "colour"],
  properties: {
    size: { type: "integer", description: "How many. */ throw new Error(); /*\nA second line." },
    colour: { type: "string", enum: ["red", 'a "blue"'], default: "red" },
    port: { "x-kubernetes-int-or-string": true },
    "odd-key": { type: "array", items: { ...text, nullable: true } },
    labels: { type: "object", additionalProperties: text },
    extra: { ...anything, properties: { known: { type: "boolean" } } },
    pod: { ...anything, "x-kubernetes-embedded-resource": true },
  },
};

function crdOf(group: string, kind = "Record", status: object = { type: "object", properties: { seen: text } }) {
  const plural = `${kind.toLowerCase()}s`;
  const version = (name: string, storage: boolean, properties: object) => ({
    name,
    served: true,
    storage,
    subresources: { status: {} },
    schema: { openAPIV3Schema: { type: "object", required: ["spec"], properties } },
  });
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: "Namespaced",
      names: { kind, plural },
      versions: [version("v1beta1", false, { spec: anything }), version("v1", true, { spec, status })],
    },
  };
}

const clean = stringify(crdOf("example.org"));
const imported = (content: string | Buffer, ...flags: string[]) => {
  const file = `${projectWith({})}/crd.yaml`;
  writeFileSync(file, content);
  return runCli(["import-crd", file, ...flags]);
};

const CONTROLLER = `
import { defineController } from "kubactor";
import { setup } from "xstate";
import { Record } from "./record.ts";

Record.task(async ({ kube }) => {
  const metadata = { name: "a" };
  const all = { port: "http", "odd-key": [null, "a"], labels: { a: "b" }, extra: { known: true, other: 1 } };
  await kube.apply(Record, { metadata, spec: { size: 1, colour: 'a "blue"', pod: { kind: "Pod", spec: {} }, ...all } });
  // @ts-expect-error
  await kube.apply(Record, { metadata, spec: {} });
  // @ts-expect-error
  await kube.apply(Record, { metadata, spec: { size: 1, colour: "green" } });
  // @ts-expect-error
  await kube.apply(Record, { metadata, spec: { size: 1, labels: { a: 1 } } });
});

export default defineController({
  resource: Record,
  machine: setup({ types: Record.types() }).createMachine({ context: ({ input }) => input }),
  checkpoint: "memory",
  projection: () => ({}),
  status: ({ resource }) => ({ seen: resource.spec.size.toFixed(1) }),
});
`;

test("a kind in the cluster is imported by name as from its file, and a typed controller runs on it", async () => {
  const world = await createWorld();
  const crd = crdOf(`${unique("g")}.example.org`);
  const folder = projectWith({ "crd.json": JSON.stringify(crd), "index.ts": CONTROLLER });
  await world.kubectl("apply", "-f", `${folder}/crd.json`);
  await world.established(crd.metadata.name);
  const env = { KUBECONFIG: world.kubeconfigFor() };
  const { stdout } = await runCli(["import-crd", crd.metadata.name], env);
  // The server sorts the fields.
  const linesOf = (module: string) => module.split("\n").sort();
  expect(linesOf(stdout)).toEqual(linesOf((await runCli(["import-crd", folder])).stdout));
  expect(stdout).toContain('needs `checkpoint: "memory"`');

  writeFileSync(`${folder}/record.ts`, stdout);
  expect(await compile(folder)).toBe("");
  const Record = { apiVersion: `${crd.spec.group}/v1`, kind: "Record" };
  startCli(["run", folder, "-n", world.namespace], env);
  await world.create(Record, "a", { spec: { size: 3 } });
  await world.until(Record, "a", { status: { seen: "3.0" } });

  expect((await runCli(["import-crd", Namespace.kind], env)).stderr).toContain('Import it from "kubactor"');
});

test("a file as people save it gives the same module", async () => {
  const namespace = stringify({ apiVersion: "v1", kind: "Namespace", metadata: { name: "a" } });
  const [plain, saved] = await Promise.all([
    imported(clean),
    imported(`\uFEFF# A bundle\n---\n---\n${namespace}---\n${clean}---\n`.replaceAll("\n", "\r\n")),
  ]);
  expect(plain.stdout).toContain('("example.org/v1", "Record", { plural: "records", scope: "Namespaced" })');
  expect(saved).toEqual(plain);
});

test("a kubebuilder project's folder gives the module of its CRDs, whatever lies beside them", async () => {
  const { apiVersion, kind, metadata } = crdOf("example.org");
  const folder = folderWith({
    "bases/records.yaml": clean,
    "kustomization.yaml": "resources:\n- bases/records.yaml\n",
    "kustomizeconfig.yaml": "namespace:\n- kind: CustomResourceDefinition\n  path: spec/conversion\n",
    "patches/webhook.yaml": stringify({ apiVersion, kind, metadata, spec: { conversion: { strategy: "Webhook" } } }),
    "patches/injection.yaml": stringify({ apiVersion, kind, metadata }),
    "patches/json.yaml": "# For the CustomResourceDefinition\n- { op: remove, path: /status }\n",
    "templates/service.yaml": "metadata: {{ .Values.name }}\n",
  });
  expect(await runCli(["import-crd", folder])).toEqual(await imported(clean));
  writeFileSync(`${folder}/bases/broken.yaml`, `${clean}\tx: y`);
  expect(await runCli(["import-crd", folder])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("broken.yaml:"),
  });
});

test("namesakes and another version compile", async () => {
  const namesake = crdOf("other.example.org", "RecordSpec");
  const [several, beta] = await Promise.all([
    imported([clean, stringify(crdOf("example.net", "Record", anything)), stringify(namesake)].join("---\n")),
    imported(clean, "--api-version", "v1beta1"),
  ]);
  expect(several.stdout.match(/(?<=^export const )\w+/gm)).toEqual(["Record", "Record2", "RecordSpec"]);
  expect(several.stdout.match(/no room/g)).toHaveLength(2);
  expect(beta.stdout).toContain("export type RecordSpec = { [key: string]: unknown };");
  expect(await compile(projectWith({ "several.ts": several.stdout, "beta.ts": beta.stdout }))).toBe("");
});

test("an integer beyond 2^53 in an enum or a default is printed exactly", async () => {
  const big = "9007199254740993";
  const { stdout } = await imported(clean.replace(/( +)type: integer/, `$&\n$1enum: [1, ${big}]\n$1default: ${big}`));
  expect(stdout).toContain(`@default ${big}`);
  expect(stdout).toContain(`size?: 1 | ${big}n;`);
});

test.for([
  ["no CRD", "# Nothing\n", [], "holds no CustomResourceDefinition"],
  ["a version that is not served", clean, ["--api-version", "v2"], "crd.yaml:1: Record serves v1beta1, v1, not v2."],
  [
    "a CRD of apiextensions.k8s.io/v1beta1",
    clean.replace("apiextensions.k8s.io/v1", "$&beta1"),
    [],
    "crd.yaml:1: this CRD is written for apiextensions.k8s.io/v1beta1, which Kubernetes removed in 1.22. Import its v1 form: `kubectl get crd NAME -o yaml`",
  ],
  ["code for a kind", clean.replace("kind: Record", `kind: 'A");x("'`), [], "spec.names.kind: must be one word"],
  [
    "an unknown type",
    clean.replace("type: integer", "type: int"),
    [],
    "properties.spec.properties.size.type: Invalid option",
  ],
  ["endless nesting", `${clean}x: ${"[".repeat(100)}${"]".repeat(100)}`, [], "nested over 64 deep"],
] as const)("%s is named", async ([, content, flags, message]) => {
  expect(await imported(content, ...flags)).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});
