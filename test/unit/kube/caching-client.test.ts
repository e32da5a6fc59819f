import { ConfigMap } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import type { CacheSpec } from "../../../src/kube/cache/cache.ts";
import { CachingClient } from "../../../src/kube/cache/caching-client.ts";
import { Client } from "../../../src/kube/client/client.ts";
import { MemoryServer } from "../../../src/testing/memory-server/server.ts";
import { createVirtualTime } from "../runtime/support.ts";

const NAME = { name: "a", namespace: "default" };

test.for<[string, Partial<CacheSpec>, Partial<CacheSpec>]>([
  ["a selector", { selector: { matchLabels: { team: "a" } } }, { selector: { matchLabels: { team: "b" } } }],
  ["a filter", { filter: () => true }, { filter: () => false }],
  ["a shard", { share: () => true }, { share: () => false }],
])("an object is not read from a cache once a cache with %s has seen its deletion", async ([, matching, other]) => {
  const { environment } = createVirtualTime();
  const admin = new Client(new MemoryServer(environment).connect(), environment);
  const body = { apiVersion: "v1", kind: "ConfigMap", metadata: { ...NAME, labels: { team: "a" } } };
  const object = await admin.request<any>(ConfigMap, NAME, { method: "POST", body });
  const client = new CachingClient(admin);
  const handles = [matching, other, {}].map((spec) => client.open({ kind: ConfigMap, ...spec }));
  onTestFinished(() => handles.forEach((handle) => handle.release()));
  await expect.poll(() => handles.every(({ cache }) => cache.isCurrent)).toBe(true);

  expect(client.peek(ConfigMap, NAME)).toMatchObject({ metadata: NAME });
  handles[0]!.cache.applyEvent({ type: "deleted", object });
  expect(client.peek(ConfigMap, NAME)).toBeUndefined();
});
