import { ConfigMap } from "kubactor";
import { expect, test } from "vitest";
import { readStored, simulateStored } from "./stored.ts";
import { Suite, suites } from "./suites.ts";

// Three Suites had their children. While no controller ran, "deleted" was deleted, and "orphaned" was deleted with
// --cascade=orphan.
const stored = readStored("0.2/operands.jsonl");
const listingOf = (suite: string) => ({ name: `${suite}-listing`, namespace: "kube-public" });

test("the stored cascade markers tell which children in another namespace are to stay", async () => {
  const cluster = await simulateStored(suites, stored);
  expect(await cluster.get(ConfigMap, listingOf("deleted"))).toBeUndefined();
  expect((await cluster.get(ConfigMap, listingOf("orphaned")))?.metadata.name).toBe("orphaned-listing");
  expect((await cluster.get(ConfigMap, "deleted-archive"))?.metadata.name).toBe("deleted-archive");
});

test("the stored objects of operands are known as the resource's own: pruned, deleted or kept", async () => {
  const cluster = await simulateStored(suites, stored);
  async function exist() {
    const found = [];
    for (const name of ["live-a", "live-b", listingOf("live"), "live-archive"]) {
      found.push((await cluster.get(ConfigMap, name)) !== undefined);
    }
    return found;
  }
  await cluster.edit(Suite, "live", { spec: { pages: ["a"] } });
  await cluster.until(Suite, "live", "Ready");
  expect(await exist()).toEqual([true, false, true, true]);
  await cluster.delete(Suite, "live");
  await cluster.untilGone(Suite, "live");
  expect(await exist()).toEqual([false, false, false, true]);
});
