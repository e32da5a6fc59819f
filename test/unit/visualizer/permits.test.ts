import { expect, test } from "vitest";
import { runCli } from "../../support/cli.ts";

test("a diagram shows a permit and a schedule, and what each leads to", async () => {
  const draw = (format: string) =>
    runCli(["diagram", "test/fixtures/reboots.ts", "--kind", "Server", "--detail", "--format", format]);
  const [svg, mermaid] = await Promise.all([draw("svg"), draw("mermaid")]);
  for (const text of ["permit reboots", "granted", "schedule nightly", "nightly due"]) {
    expect(svg.stdout).toContain(`>${text}<`);
    expect(mermaid.stdout).toContain(text);
  }
});
