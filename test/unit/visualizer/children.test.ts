import { expect, test } from "vitest";
import { runCli } from "../../support/cli.ts";

const FIXTURE = "test/fixtures/orchard.ts";

test("a diagram has the child machines' charts, the child resources and what the controller sends", async () => {
  const [svg, mermaid] = await Promise.all([
    runCli(["diagram", FIXTURE, "--detail"]),
    runCli(["diagram", FIXTURE, "--format", "mermaid"]),
  ]);
  for (const text of ["crop: harvest", "shop: Deployment", "spawns tree", "sends to Barn", "Picking", "Growing"]) {
    expect(svg.stdout).toContain(`>${text}<`);
    expect(mermaid.stdout).toContain(text.replace(":", "#58;"));
  }
  expect(mermaid.stdout).toContain("\n  s1 --> s2: done\n  s1 --> s3: error\n");
  expect(mermaid.stdout).toContain("\n  m1s1 --> m1s2: done\n");
});
