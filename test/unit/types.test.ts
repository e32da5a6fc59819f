import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { blocksOf, compile, projectWith } from "../support/compile.ts";

const folder = fileURLToPath(new URL("../types", import.meta.url));
const tsc = fileURLToPath(new URL("../../node_modules/.bin/tsc", import.meta.url));

it("compiles the right uses in test/types with no cast, and none of the wrong ones", () => {
  const { status, stdout, stderr } = spawnSync(tsc, ["-p", folder, "--listFiles"], { encoding: "utf8" });
  const errors = stdout.split("\n").filter((line) => line.includes("error TS"));
  expect({ status, errors, stderr }).toEqual({ status: 0, errors: [], stderr: "" });
  for (const file of readdirSync(folder).filter((name) => name.endsWith(".ts"))) {
    expect(stdout).toContain(`/types/${file}`);
  }
});

/** Each is a change to the README's controller, with words that its error must have. */
const MISTAKES = [
  ["resource.spec.html", "resource.spec.htm", "Did you mean 'html'?"],
  ["}, data: {", "}, date: {", "'date' does not exist in type 'Draft<ConfigMap>'"],
  ["metadata: { name }, ", "", "Property 'metadata' is missing"],
  ["{ resource, kube }", "{ resource, kube, context }", "Property 'context' does not exist on type 'TaskArgs<"],
  ['src: "publish"', 'src: "publsh"', `Did you mean '"publish"'?`],
  ["event.output", "event.output.length", "Type 'number' is not assignable to type 'string'"],
  ["({ input }) => input", '() => ({ url: "" })', "resource, dependents, now"],
  ["Suspend: z.undefined()", "Suspend: undefined", "is not assignable to type 'ZodType<"],
  ["owns:", "own:", "Did you mean to write 'owns'?"],
  ["owns: [ConfigMap]", 'owns: ["ConfigMap"]', "Type 'string' is not assignable to type 'Owned<"],
  ["owns: [ConfigMap]", "watches: [{ resource: ConfigMap }]", "Property 'map' is missing"],
  ["resource: Website", "resource: ConfigMap", "Property 'spec' is missing in type 'ConfigMap'"],
  ["status: ({ url })", "status: ({ urls: url })", "Property 'urls' does not exist"],
  ["=> ({ url })", "=> ({ url, ulr: url })", "not a field of the resource's status"],
] as const;

it("gives a mistake in a controller one error, on its line, that says what is wrong", async () => {
  // With each option on a line of its own.
  const source = blocksOf("README.md")[0]!.replace(/, (?=machine,|owns:|status: \()/g, ",\n");
  const files = MISTAKES.map(([right, wrong], index) => [`${index}.ts`, source.replace(right, wrong)]);
  const errors = (await compile(projectWith(Object.fromEntries(files)))).split(/\n(?=\S)/);
  for (const [index, [right, , words]] of MISTAKES.entries()) {
    const line = source.slice(0, source.indexOf(right)).split("\n").length;
    const own = errors.filter((error) => error.startsWith(`${index}.ts(`));
    expect.soft(own, right).toEqual([expect.stringMatching(`^${index}\\.ts\\(${line},`)]);
    expect.soft(own[0]).toContain(words);
  }
});
