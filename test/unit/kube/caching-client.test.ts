import { ConfigMap } from "kubactor";
import { expect, onTestFinished, test, vi } from "vitest";
import type { CacheSpec } from "../../../src/kube/cache/cache.ts";
import { CachingClient } from "../../../src/kube/cache/caching-client.ts";
import { Client } from "../../../src/kube/client/client.ts";
import { MemoryServer } from "../../../src/testing/memory-server/server.ts";
import { createVirtualTime } from "../runtime/support.ts";

const NAME = { name: "a", namespace: "default" };

/** One ConfigMap, in a cache of all and in a cache for each of the specs. */
async function openCaches(...specs: Partial<CacheSpec>[]) {
  const { environment } = createVirtualTime();
  const admin = new Client(new MemoryServer(environment).connect(), environment);
  const body = { apiVersion: "v1", kind: "ConfigMap", metadata: { ...NAME, labels: { team: "a" } } };
  const object = await admin.request<any>(ConfigMap, NAME, { method: "POST", body });
  const client = new CachingClient(admin);
  const handles = [...specs, {}].map((spec) => client.open({ kind: ConfigMap, ...spec }));
  onTestFinished(() => handles.forEach((handle) => handle.release()));
  await expect.poll(() => handles.every(({ cache }) => cache.isCurrent)).toBe(true);
  const uncachedList = vi.spyOn(admin, "list");
  const listsFromServer = async () => {
    await client.list({ kind: ConfigMap });
    return uncachedList.mock.calls.length > 0;
  };
  return { client, object, first: handles[0]!.cache, listsFromServer };
}

test.for<[string, Partial<CacheSpec>, Partial<CacheSpec>]>([
  ["a selector", { selector: { matchLabels: { team: "a" } } }, { selector: { matchLabels: { team: "b" } } }],
  ["a filter", { filter: () => true }, { filter: () => false }],
  ["a shard", { share: () => true }, { share: () => false }],
])("an object is not read from a cache once a cache with %s has seen its deletion", async ([, matching, other]) => {
  const { client, object, first, listsFromServer } = await openCaches(matching, other);
  expect(client.peek(ConfigMap, NAME)).toMatchObject({ metadata: NAME });
  expect(await listsFromServer()).toBe(false);
  first.applyEvent({ type: "deleted", object });
  expect(client.peek(ConfigMap, NAME)).toBeUndefined();
  expect(await listsFromServer()).toBe(true);
});

test.for(["a", "new"])("a list is not read from a cache once another has a later version of %s", async (name) => {
  const { object, first, listsFromServer } = await openCaches({ selector: { matchLabels: { team: "a" } } });
  const metadata = { ...object.metadata, name, resourceVersion: "1000000" };
  first.applyEvent({ type: "changed", object: { ...object, metadata } });
  expect(await listsFromServer()).toBe(true);
});
