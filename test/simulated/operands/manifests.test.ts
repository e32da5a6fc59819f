import { symlinkSync, truncateSync } from "node:fs";
import { ConfigMap, Deployment, Namespace } from "kubactor";
import { defineComposite, readManifests, readPackage } from "kubactor/operands";
import { simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { AWKWARD, folderWith } from "../../fixtures/operands/folder.ts";
import { addShop, namesIn, Shop, shopCondition } from "../../fixtures/operands/shop.ts";

const map = (name: string, rest = "") => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const WEB = "apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: web }\nspec: {}\n";
const objectsIn = async (files: Parameters<typeof folderWith>[0], transforms = {}) =>
  (await readManifests(folderWith(files)).build(transforms, new AbortController().signal)).map(({ object }) => object);

const clean = `${map("a", "data:\n  text: |\n    é\n    two\n")}---\n${map("b")}`;
const a = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }, data: { text: "é\ntwo\n" } };
const b = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "b" } };

test.for([
  ["as it should be", clean],
  ["with CRLF", clean.replaceAll("\n", "\r\n")],
  ["with CR", clean.replaceAll("\n", "\r")],
  ["with a byte order mark", `\ufeff${clean}`],
  ["with comments and empty documents", `# Top\n---\n---\n${clean}...\n---\n# Nothing\n---`],
  ["as a List in JSON", JSON.stringify({ apiVersion: "v1", kind: "List", items: [a, b] }, null, "\t")],
])("a file saved %s gives the same objects", async ([, text]) => {
  expect(await objectsIn({ "x.yaml": text!, "README.md": "{", ".#x.yaml": "{", "empty.yml": "" })).toEqual([a, b]);
});

test("scalars, anchors and merges are read as Kubernetes reads them", async () => {
  const rest =
    "x: &x { mode: 0644, flag: off, big: 1_000, bits: 0b101, hex: -0x_1F, real: 1_0.5 }\nz: { <<: *x, day: 2024-01-01, time: 12:30, id: e3, big: 2 }";
  expect((await objectsIn({ "x.yaml": map("a", rest) }))[0]).toMatchObject({
    x: { mode: 420, flag: false, big: 1000, bits: 5, hex: -31, real: 10.5 },
    z: { mode: 420, day: "2024-01-01", time: "12:30", id: "e3", big: 2 },
  });
});

test("an integer beyond 2^53 is read exactly", async () => {
  const rest = "x: [9007199254740993, -9223372036854775807, 0x7fffffffffffffff, 9007199254740991, '9007199254740993']";
  expect((await objectsIn({ "x.yaml": map("a", rest) }))[0]?.x).toEqual([
    9007199254740993n,
    -9223372036854775807n,
    9223372036854775807n,
    9007199254740991,
    "9007199254740993",
  ]);
});

const bomb = "abcdefgh".split("").map(
  (key, index) =>
    `${key}: &x${index} [${Array(9)
      .fill(index ? `*x${index - 1}` : 1)
      .join()}]`,
);

test.for<[string, string | Uint8Array, string]>([
  ["a tab", map("a", "data:\n\tkey: hunter2"), "x.yaml:6: Tabs are not allowed as indentation."],
  ["an open quote", map("a", 'data:\n  key: "hunter2'), "x.yaml:6: Missing closing quote."],
  ["a bad escape", map("a", 'data:\n  key: "\\Uhunter2x"'), "x.yaml:6: Invalid escape sequence."],
  ["a value that looks like an alias", map("a", "data:\n  key: *hunter2"), "x.yaml:6: an alias has no anchor"],
  ["a value that looks like a tag", map("a", "data:\n  key: !hunter2"), "x.yaml:6: Unresolved tag."],
  [
    "no --- between objects",
    map("a") + map("b"),
    'x.yaml:5: the key "apiVersion" is repeated. Remove one, or add a missing ---.',
  ],
  ["no kind", `${map("a")}---\napiVersion: v1\n`, "x.yaml:6: kind is missing."],
  ["no name", map(""), "x.yaml:4: metadata.name is missing."],
  ["a number as a label", map("a", "  labels:\n    version: 1.0"), "x.yaml:6: metadata.labels.version must be text"],
  ["a template", map("{{ .Name }}"), "x.yaml:4: a key must be text. Templates such as {{ … }} are not filled in."],
  ["a list of objects", "\n- kind: ConfigMap", "x.yaml:2: a document must be a mapping with an apiVersion"],
  ["a bad item", "kind: List\nitems:\n  - apiVersion: v1\n    kind: 1", "x.yaml:4: kind must be text"],
  ["UTF-16", Buffer.from(`\ufeff${map("a")}`, "utf16le"), "x.yaml is not UTF-8 text."],
  ["aliases that multiply", map("a", bomb.join("\n")), "x.yaml:1: Excessive alias count"],
  [
    "an alias inside its anchor",
    map("a", "x: &x { y: *x }"),
    "x.yaml:5: an alias refers to the value that contains it",
  ],
  ["an infinite number", map("a", "x: .inf"), "x.yaml:1: the document.x is Infinity."],
  ["too many aliases", map("a", `x: [&x 1${", *x".repeat(2001)}]`), "x.yaml:5: there are over 2000 aliases."],
  ["deep nesting", map("a", `x: ${"[".repeat(100)}${"]".repeat(100)}`), "nested over 64 deep"],
])("a manifest with %s is refused, with its place and no value", ([, content, message]) => {
  const folder = folderWith({ "deep/x.yaml": content });
  expect(() => readManifests(folder)).toThrow(`${folder}/deep/x.yaml`);
  expect(() => readManifests(folder)).toThrow(message);
  expect(() => readManifests(folder)).not.toThrow("hunter");
});

test("a folder that would give too little, or too much, is refused", () => {
  const folder = folderWith({
    "a/x.yaml": map("a"),
    "b/notes.txt": map("b"),
    "b/truncated.yaml": "",
    "c/base/kustomization.yaml": "",
    "d/x.yaml": "",
  });
  symlinkSync(`${folder}/a/x.yaml`, `${folder}/a/y.yaml`);
  truncateSync(`${folder}/d/x.yaml`, 17 * 2 ** 20);
  expect(() => readManifests(`${folder}/a`)).toThrow("a/y.yaml is a symbolic link");
  expect(() => readManifests(`${folder}/b`)).toThrow("has no objects.");
  expect(() => readManifests(`${folder}/c`)).toThrow("Choose the folder to build with the option overlay.");
  expect(() => readManifests(`${folder}/d`)).toThrow("it holds over 16 MiB.");
  expect(() => readManifests(`${folder}/e`)).toThrow("there is no such file or folder.");
});

test.for([
  ["manifests:\n  - name: site\n    version: 1.10", "stable:3: manifests.0.version must be text, so put it in quotes."],
  ["manifests:\n  - { name: site, version: ../x }", "stable:2: manifests.0.version must be the name of one folder."],
  ["manifests:\n  - { name: other, version: v1 }", 'has no package "site". It lists: other.'],
  ["manifests:\n  - { name: site, version: v1 }\n  - { name: site, version: v2 }", "stable:3: the package"],
  ["manifests:\n  - { name: site, version: v1 }", "packages/site/v1: there is no such file or folder."],
])("the channel %j is refused", ([stable, message]) => {
  expect(() => readPackage("site", { base: folderWith({ stable: stable! }) })).toThrow(message);
});

test.for([
  ["https://example.invalid/x.yaml", "is neither a file of the package nor a folder of it"],
  ["../base", "is outside the package"],
  [".", "leads back to this kustomization"],
])("a kustomization that lists %s is refused before kustomize runs", ([entry, message]) => {
  const folder = folderWith({ "kustomization.yaml": `resources:\n  - x.yaml\n  - ${entry}\n`, "x.yaml": map("a") });
  const read = () => readManifests(folder, { kubectl: `${folder}/none` });
  expect(read).toThrow(`kustomization.yaml:3: "${entry}" ${message}`);
});

test("transforms reach every document, the file's own first, and leave the next build alone", async () => {
  const manifests = readManifests(
    folderWith({ "a.yaml": `${map("a", "  labels: { own: x }\n")}---\n${WEB}`, "b.yml": map("b") }),
  );
  const build = async (transforms: object) =>
    (await manifests.build(transforms, new AbortController().signal)).map(({ object }) => object);
  const original = await build({});
  const files = { "a.yaml": { labels: { file: "a", both: "file" }, replicas: 3 } };
  const labels = { file: "a", both: "all" };
  expect(await build({ files, labels: { both: "all" }, annotations: { note: "n" } })).toEqual([
    { ...b, metadata: { name: "a", labels: { own: "x", ...labels }, annotations: { note: "n" } } },
    { ...original[1], metadata: { name: "web", labels, annotations: { note: "n" } }, spec: { replicas: 3 } },
    { ...b, metadata: { name: "b", labels: { both: "all" }, annotations: { note: "n" } } },
  ]);
  expect((await build({}))[1]?.spec).toEqual({});
  expect(manifests.kinds).toEqual([ConfigMap, Deployment]);
  await expect(build({ files: { "c.yaml": {} } })).rejects.toThrow('"c.yaml", which is not among a.yaml, b.yml.');
});

test("manifests are applied with a Namespace first, values stay text, and a refusal names the file and line", async () => {
  const namespace = "apiVersion: v1\nkind: Namespace\nmetadata: { name: own }";
  const folder = folderWith({ "a.yaml": `${map("a")}---\n${map("b", "  namespace: own\n")}`, "z.yaml": namespace });
  const controller = defineComposite({
    resource: Shop,
    operands: [
      {
        name: "site",
        manifests: readManifests(folder),
        transform: ({ spec }) => ({
          files: { "a.yaml": { edit: ({ metadata }) => void (metadata.name += spec.version) } },
          annotations: Object.fromEntries(AWKWARD.map((text, index) => [`a${index}`, text])),
        }),
      },
    ],
  });
  await (await simulate(controller)).play(async (cluster) => {
    await addShop(cluster);
    const { annotations } = (await cluster.get(ConfigMap, { name: "b1", namespace: "own" }))!.metadata;
    expect(AWKWARD.map((_, index) => annotations?.[`a${index}`])).toEqual(AWKWARD);
    await cluster.edit(Shop, "shop", { spec: { version: "!" } });
    expect((await shopCondition(cluster)).message).toContain(
      `Operand site: ${folder}/a.yaml:1: ConfigMap "a!" is invalid`,
    );
    await cluster.edit(Shop, "shop", { spec: { version: "2" } });
    expect((await cluster.list(ConfigMap, { namespace: "*" })).map(({ metadata }) => metadata.name)).toEqual([
      "a2",
      "b2",
    ]);
    expect(await namesIn(cluster, Namespace)).toContain("own");
  });
});
