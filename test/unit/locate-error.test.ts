import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { Command } from "commander";
import { expect, onTestFinished, test } from "vitest";
import { locateError } from "../../src/cli/dev/locate-error.ts";
import { importModule } from "../../src/cli/import-module.ts";
import { loadAll } from "../../src/cli/load.ts";

const INDEX = `import { ConfigMap, defineController } from "kubactor";
import { machine } from "./machine.ts";

export default defineController({ resource: ConfigMap, checkpoint: "memory", machine });
`;
const MACHINE = `import { createMachine } from "xstate";

type Unused = { types: "are stripped" };

export const machine = createMachine({
  initial: "Off",
  states: {
    Off: { on: { Go: "On" } },
    On: { on: { Stop: { target: "Off" } } },
  },
});
`;

test.for<[string, string, string, number]>([
  ["a syntax error", "Off: {", "Off: {{", 8],
  ["a mistyped target", '"On"', '"Onn"', 8],
  ["a mistyped id", '"On"', '"#on"', 8],
  ["a mistyped inner state", '"On"', '"On.Dim"', 8],
  ["a mistyped initial state", 'initial: "Off"', 'initial: "Of"', 6],
  ["an unknown guard", "target:", 'guard: "isDark", target:', 9],
  ["a misspelt held event", "Stop:", '"resource.change":', 9],
  ["an undefined variable", 'target: "Off"', "target: OFF", 9],
])("%s is traced to its file and line", async ([, before, after, line]) => {
  const folder = mkdtempSync(join(tmpdir(), "kubactor-locate-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "index.ts"), INDEX);
  writeFileSync(join(folder, "machine.ts"), MACHINE.replace(before, after));
  const problem = locateError(await loadAll([folder], new Command(), importModule).catch((error) => error));
  expect([basename(problem.file ?? ""), problem.line], problem.message).toEqual(["machine.ts", line]);
  expect(problem.source).toContain(after);
  expect(problem.message).not.toContain("Cannot load");
});
