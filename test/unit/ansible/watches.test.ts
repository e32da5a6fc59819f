import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { options } from "../../../machines/ansible/config/options.ts";
import { resolveSettings } from "../../../machines/ansible/config/settings.ts";
import { readWatches } from "../../../machines/ansible/watches/read.ts";

const project = mkdtempSync(join(tmpdir(), "kubactor-test-"));
afterAll(() => rmSync(project, { recursive: true }));
for (const role of ["roles/web", "roles/tidy", "extra/roles/web", "galaxy/ansible_collections/acme/db/roles/main"]) {
  mkdirSync(join(project, role), { recursive: true });
}
writeFileSync(join(project, "site.yml"), "");

function read(text: string | Buffer, env = {}) {
  writeFileSync(join(project, "watches.yaml"), text);
  return readWatches(join(project, "watches.yaml"), { projects: [project], env });
}

const ENTRY = "- version: v1\n  kind: Site\n  role: web\n";
const FULL = `- group: shop.example.com
  version: v2
  kind: Shop
  playbook: site.yml
  role: ignored
  vars: { since: 2030-01-01, at: 12:30, greeting: "{{ name }}" }
  reconcilePeriod: 1m30s
  manageStatus: no
  watchDependentResources: false
  watchClusterScopedResources: true
  watchAnnotationsChanges: true
  snakeCaseParameters: False
  markUnsafe: false
  maxRunnerArtifacts: 3
  selector:
    matchExpressions: [{ key: tier, operator: Exists }]
  blacklist:
    - { group: "", version: v1, kind: Secret }
  finalizer: { name: example.com/tidy, role: tidy }
${ENTRY}`;

test("a long integer in vars keeps its digits", async () => {
  expect((await read(`${ENTRY}  vars: { id: 9007199254740993 }`))[0]?.vars).toEqual({ id: 9007199254740993n });
});

test("every field is read, and has its default", async () => {
  const common = { blacklist: [], vars: {}, reconcilePeriod: 0, maxRunnerArtifacts: 20 };
  const flags = (on: boolean) => ({
    manageStatus: on,
    watchDependentResources: on,
    snakeCaseParameters: on,
    markUnsafe: on,
    watchClusterScopedResources: !on,
    watchAnnotationsChanges: !on,
  });
  expect(await read(FULL)).toEqual([
    {
      group: "shop.example.com",
      version: "v2",
      kind: "Shop",
      content: { playbook: join(project, "site.yml") },
      vars: { since: "2030-01-01", at: "12:30", greeting: "{{ name }}" },
      reconcilePeriod: 90_000,
      ...flags(false),
      maxRunnerArtifacts: 3,
      selector: { matchExpressions: [{ key: "tier", operator: "Exists", values: [] }] },
      blacklist: [{ group: "", version: "v1", kind: "Secret" }],
      finalizer: { name: "example.com/tidy", content: { role: join(project, "roles/tidy") }, vars: {} },
    },
    {
      group: "",
      version: "v1",
      kind: "Site",
      content: { role: join(project, "roles/web") },
      ...common,
      ...flags(true),
    },
  ]);
});

test.for([
  ["CRLF", FULL.replaceAll("\n", "\r\n")],
  ["CR alone", FULL.replaceAll("\n", "\r")],
  ["a byte-order mark", `\uFEFF${FULL}`],
  ["comments and empty documents", `# first\n---\n---\n${FULL}# more\n---\n`],
  ["a document for each entry", FULL.replace(ENTRY, `---\n${ENTRY}`)],
  ["empty values, and names in another case", `${FULL.replace("markUnsafe", "MarkUnsafe")}  group:\n  vars:\n`],
] as const)("a file with %s reads as a clean one", async ([, text]) => {
  expect(await read(text)).toEqual(await read(FULL));
});

test("variables are replaced from the environment, and unset ones stay", async () => {
  const [watch] = await read(`${ENTRY}  vars: { a: "$ONE \${ONE}s $NONE $constructor 5$" }`, { ONE: "$&" });
  expect(watch?.vars).toEqual({ a: "$& $&s ${NONE} ${constructor} 5$" });
});

test.for([
  [
    "acme.db.main",
    { ANSIBLE_COLLECTIONS_PATH: `${project}/none:${project}/galaxy` },
    "galaxy/ansible_collections/acme/db/roles/main",
  ],
  ["web", { ANSIBLE_ROLES_PATH: `${project}/extra` }, "extra/roles/web"],
  ["web", { ANSIBLE_ROLES_PATH: `${project}/extra/roles` }, "extra/roles/web"],
  [`${project}/roles/tidy`, {}, "roles/tidy"],
  ["/opt/ansible/roles/tidy", {}, "roles/tidy"],
] as const)("the role %s is found where upstream looks", async ([role, env, path]) => {
  expect((await read(ENTRY.replace("web", role), env))[0]?.content).toEqual({ role: join(project, path) });
});

test("a playbook's path in the image is found in the checkout, and any other absolute path is not", async () => {
  const entry = (path: string) => ENTRY.replace("role: web", `playbook: ${path}`);
  expect((await read(entry("/opt/ansible/site.yml")))[0]?.content).toEqual({ playbook: join(project, "site.yml") });
  await expect(read(entry("/srv/site.yml"))).rejects.toThrow("Looked for /srv/site.yml.");
});

test("with somewhere to warn, unknown fields change nothing, unless their entry has a fault", async () => {
  const clean = await read(FULL);
  const warnings: string[] = [];
  const readLeniently = (text: string) => {
    writeFileSync(join(project, "watches.yaml"), text);
    return readWatches(join(project, "watches.yaml"), { projects: [project], env: {} }, (text) => warnings.push(text));
  };
  expect(await readLeniently(`${FULL.replace("role: tidy", "role: tidy, when: late")}  maxWorkers: 2`)).toEqual(clean);
  expect(warnings).toEqual([
    expect.stringContaining("line 19: entry 1 (Shop): finalizer.when is not a known field."),
    expect.stringContaining("line 23: entry 2 (Site): maxWorkers is not a known field."),
  ]);
  await expect(readLeniently(ENTRY.replace("role", "rol"))).rejects.toThrow(
    /rol is not a known field.*needs a playbook or a role/s,
  );
});

const laughs = Array.from(
  { length: 9 },
  (_, n) => `    v${n + 1}: &v${n + 1} [${Array(9).fill(`*v${n}`).join(", ")}]\n`,
);

test.for([
  ["- kind: Site\n  role: web", "line 1: entry 1 (Site): version is missing."],
  [`${ENTRY}- version: v1\n  kind: Shop`, "line 4: entry 2 (Shop) needs a playbook or a role."],
  [ENTRY + ENTRY, "line 4: entry 2 (Site) has the same group and kind as entry 1."],
  [ENTRY.replace("web", "webb"), `line 3: entry 1 (Site): role does not exist. Looked for ${project}/roles/webb.`],
  [
    ENTRY.replace("v1", "example.com/v1"),
    "line 1: entry 1 (Site): version must be a version such as v1, with no group.",
  ],
  [`${ENTRY}  reconcilePeriod: 30`, 'line 4: entry 1 (Site): reconcilePeriod "30" is not a duration'],
  [`${ENTRY}  manageStatus: "false"`, "line 4: entry 1 (Site): manageStatus must be true or false."],
  [`${ENTRY}  finaliser: {}`, "line 4: entry 1 (Site): finaliser is not a known field."],
  [`${ENTRY}  finalizer:\n    name: a/b`, "line 4: entry 1 (Site): finalizer needs a playbook, a role or vars."],
  [
    `${ENTRY}  finalizer:\n    name: a/b\n    playbook: x.yml`,
    "line 6: entry 1 (Site): finalizer.playbook does not exist.",
  ],
  [
    `${ENTRY}  selector:\n    matchExpressions:\n      - { key: a, operator: In }`,
    "line 6: entry 1 (Site): selector.matchExpressions.0 needs values",
  ],
  [`${ENTRY}  kind: Twice`, 'line 4: this is not valid YAML: the key "kind" is repeated.'],
  [`${ENTRY}\tvars: {}`, "line 4: this is not valid YAML: Unexpected scalar at node end."],
  ["version: v1", "line 1: the file must be a list."],
  ["- text", "line 1: entry 1 must be a map."],
  ["# nothing", "has no entry."],
  [
    `${ENTRY}  vars: &own { a: *own }`,
    "line 4: this is not valid YAML: an alias refers to the value that contains it.",
  ],
  [`${ENTRY}  vars:\n    v0: &v0 x\n${laughs.join("")}`, "line 1: this is not valid YAML: Excessive alias count"],
  [`${ENTRY}  vars: { a: ${"[".repeat(5000)}${"]".repeat(5000)} }`, "watches.yaml, line "],
  [ENTRY + "#".repeat(1024 * 1024), "it is larger than 1 MiB."],
  [Buffer.from(`\uFEFF${ENTRY}`, "utf16le"), "it is not UTF-8."],
] as const)("fault %# is named with its place", async ([text, message]) => {
  await expect(read(text)).rejects.toThrow(message);
});

test("a kind's own variables beat the flags, and a wrong one is named", async () => {
  const [watch] = await read(FULL);
  const given = options.parse({ maxConcurrentReconciles: 9 });
  const of = (env: object) => resolveSettings(watch!, given, { ...env });
  expect(of({})).toMatchObject({ concurrency: 9, verbosity: 2 });
  expect(of({ WORKER_SHOP_SHOP_EXAMPLE_COM: "3", ANSIBLE_VERBOSITY_SHOP_SHOP_EXAMPLE_COM: "0" })).toMatchObject({
    concurrency: 3,
    verbosity: 0,
  });
  expect(
    of({ WORKER_SHOP_SHOP_EXAMPLE_COM: "3", MAX_CONCURRENT_RECONCILES_SHOP_SHOP_EXAMPLE_COM: "4" }).concurrency,
  ).toBe(4);
  expect(() => of({ ANSIBLE_VERBOSITY_SHOP_SHOP_EXAMPLE_COM: "8" })).toThrow(
    'must be a whole number from 0 to 7, not "8"',
  );
});
