import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { ROOT, runCli } from "../../support/cli.ts";

const FOLDER = `${ROOT}visualizations/diagrams`;

async function kindsOf(name: string) {
  const { code, stdout, stderr } = await runCli(["diagram", name, "--format", "json"]);
  return code === 0 ? [JSON.parse(stdout).kind as string] : /--kind: (.*)\./.exec(stderr)![1]!.split(", ");
}

test("the diagram of every built-in machine is up to date; `npm run diagrams` renews them", async () => {
  const files: string[] = [];
  for (const name of readdirSync(`${ROOT}machines`)) {
    const kinds = await kindsOf(name);
    for (const kind of kinds) {
      const file = `${name}${kinds.length > 1 ? `-${kind.toLowerCase()}` : ""}.svg`;
      await expect((await runCli(["diagram", name, "--kind", kind])).stdout).toMatchFileSnapshot(`${FOLDER}/${file}`);
      files.push(file);
    }
  }
  expect(readdirSync(FOLDER).filter((file) => !files.includes(file))).toEqual([]);
}, 180_000);

test("the JSON is what crds publishes, and Mermaid has each state and transition", async () => {
  const [json, crds, mermaid] = await Promise.all([
    runCli(["diagram", "website", "--format", "json"]),
    runCli(["crds", "website"]),
    runCli(["diagram", "website", "--format", "mermaid"]),
  ]);
  const { annotations } = parseAllDocuments(crds.stdout)[0]!.toJS().metadata;
  expect(JSON.parse(json.stdout)).toEqual(JSON.parse(annotations["kubactor.dev/chart"]));
  expect(mermaid.stdout).toBe(`stateDiagram-v2
  [*] --> s1
  state "Publishing<br>«idempotent»<br>do / publish" as s1
  state "Live<br>«ready»" as s2
  state "Suspended" as s3
  s1 --> s2: done
  s2 --> s1: resource.changed<br>dependents.changed
  s2 --> s3: Suspend
  s3 --> s1: Resume
  class s2 ready
  classDef ready stroke:#2da160,stroke-width:2px
`);
});

test("the SVG is the overview with a legend, in either theme, and --detail gives every state", async () => {
  const draw = async (...flags: string[]) => (await runCli(["diagram", "terraform", ...flags])).stdout;
  const [light, dark, detail] = await Promise.all([
    draw("--theme", "light"),
    draw("--theme", "dark"),
    draw("--detail"),
  ]);
  expect(light).toContain(".backdrop { fill: #f7f8fa; }");
  expect(dark).toContain(".backdrop { fill: #0f1218; }");
  expect([light, dark, detail].map((svg) => svg.includes("prefers-color-scheme"))).toEqual([false, false, true]);
  expect([light, detail].map((svg) => svg.includes(">Verifying<"))).toEqual([false, true]);
  for (const svg of [light, detail]) expect(svg).toContain(">A command<");
});

test.for([
  [["diagram", "test/fixtures/rig.ts"], "Choose it with --kind: Rig, Secret."],
  [["diagram", "website", "--kind", "Other"], "Choose it with --kind: Website."],
  [["diagram", "website", "--format", "png"], "Allowed choices are svg, mermaid, json"],
  [["diagram", "website", "--format", "mermaid", "--theme", "dark"], "--theme applies to SVG only"],
  [["inspect", "--simulate"], "Name the controller to simulate"],
  [["inspect", "--port", "http"], "Give a port from 0 to 65535."],
  [["inspect"], "kubeconfig"],
] as const)("%j says what is wrong", async ([args, message]) => {
  expect(await runCli([...args])).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining(message) });
});
