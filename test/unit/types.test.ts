import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";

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
