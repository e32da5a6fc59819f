import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { defineController } from "kubactor";
import { expect, test } from "vitest";
import { createMachine } from "xstate";
import { projectWith } from "../../support/compile.ts";
import { Farm, startFarm } from "./support.ts";

test("in a simulation, kube.clientConfig stalls the resource and says what to do", async () => {
  const machine = createMachine({ invoke: { src: Farm.task(({ kube }) => kube.clientConfig()) } });
  const { condition } = await startFarm(defineController({ resource: Farm, machine }));
  expect(await condition("Stalled")).toMatchObject({
    status: "True",
    message: expect.stringMatching(/^A simulated API server has no address.*cluster\.replace/),
  });
});

test("a controller starts and runs a task without loading the official client", async () => {
  const cwd = projectWith({
    "hooks.mjs": `export function resolve(name, context, next) {
      if (name.startsWith("@kubernetes/client-node")) throw new Error("It was imported.");
      return next(name, context);
    }`,
    "main.mjs": `import { register } from "node:module";
      register("./hooks.mjs", import.meta.url);
      const { ConfigMap, defineController } = await import("kubactor");
      const { simulate } = await import("kubactor/testing");
      const { createMachine } = await import("xstate");
      const invoke = { src: ConfigMap.task(({ kube }) => kube.list(ConfigMap)), onDone: "Done" };
      const machine = createMachine({ initial: "Working", states: { Working: { invoke }, Done: {} } });
      const cluster = await simulate(defineController({ resource: ConfigMap, machine, checkpoint: "memory", fingerprint: () => 0 }));
      await cluster.create(ConfigMap, { metadata: { name: "a" } });
      console.log((await cluster.path(ConfigMap, "a")).join());
      await cluster.stop();
      await import("@kubernetes/client-node").catch(({ message }) => console.log(message));`,
  });
  const { stdout } = await promisify(execFile)(process.execPath, ["main.mjs"], { cwd });
  expect(stdout).toBe("Working,Done\nIt was imported.\n");
});
