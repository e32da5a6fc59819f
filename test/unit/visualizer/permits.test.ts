import { expect, test } from "vitest";
import { MachineSimulator } from "../../../visualizations/server/simulation/machine-simulator.ts";
import { runCli } from "../../support/cli.ts";
import { chart, compile, EPOCH, StepHarness, Widget } from "../core/harness.ts";

test("a diagram shows a permit and a schedule, and what each leads to", async () => {
  const draw = (format: string) =>
    runCli(["diagram", "test/fixtures/reboots.ts", "--kind", "Server", "--detail", "--format", format]);
  const [svg, mermaid] = await Promise.all([draw("svg"), draw("mermaid")]);
  for (const text of ["permit reboots", "granted", "schedule nightly", "nightly due"]) {
    expect(svg.stdout).toContain(`>${text}<`);
    expect(mermaid.stdout).toContain(text);
  }
});

test("in a simulation, nothing in a permit's state runs before the grant, and a permit cannot fail", () => {
  const actors = {
    turn: Widget.permit({ name: "upgrades", limit: 1 }),
    kid: chart({ Busy: { invoke: { src: "work" } } }),
  };
  const controller = compile(
    chart({ Up: { invoke: [{ src: "turn" }, { src: "work" }, { id: "kid", src: "kid" }] } }, {}, { actors }),
  );
  const simulator = new MachineSimulator(controller, new StepHarness(controller).object, EPOCH);
  expect(simulator.running.map(({ id }) => id)).toEqual(["Up/turn"]);
  expect(() => simulator.applyMove({ do: "fail", task: "Up/turn", message: "No." })).toThrow("can only be granted");
  simulator.applyMove({ do: "finish", task: "Up/turn" });
  expect(simulator.running.map(({ id }) => id)).toEqual(["Up/work", "kid>Busy/work"]);
});
