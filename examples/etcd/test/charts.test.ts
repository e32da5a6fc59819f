import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { KUBACTOR, OPERATOR } from "./local.ts";

const kubactor = async (...args: string[]) => (await promisify(execFile)(process.execPath, [KUBACTOR, ...args])).stdout;

test("verify finds nothing", async () => {
  expect((await kubactor("verify", OPERATOR)).match(/: no findings/g)).toHaveLength(2);
});

test.for(["EtcdCluster", "EtcdMember"])("the diagram of %s is up to date; `vitest -u` renews it", async (kind) => {
  const diagram = await kubactor("diagram", OPERATOR, "--kind", kind);
  await expect(diagram).toMatchFileSnapshot(`../diagrams/${kind.toLowerCase()}.svg`);
});
