import fc from "fast-check";
import { ConfigMap } from "kubactor";
import { expect, test } from "vitest";
import { Cache, type CacheSpec } from "../../../src/kube/cache/cache.ts";

const object = (name: string, version: number, uid = name, labels = {}): any => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, namespace: "ns", uid, resourceVersion: String(version), labels },
});

function cacheOf(objects: any[], version: number, spec: Partial<CacheSpec> = {}) {
  const cache = new Cache({ kind: ConfigMap, ...spec });
  const list = (listed: any[], at: number, meanwhile = () => {}) => {
    cache.applyEvent({ type: "listing" });
    meanwhile();
    cache.applyEvent({ type: "listed", objects: listed });
    cache.applyEvent({ type: "synced", resourceVersion: String(at) });
  };
  list(objects, version);
  const changes: string[] = [];
  const show = (one: any) => (one ? `${one.metadata.uid}@${one.metadata.resourceVersion}` : "none");
  cache.changes.subscribe(({ previous, current }) => changes.push(`${show(previous)} → ${show(current)}`));
  return { cache, changes, list };
}

test("a relist gives only true differences, and a new UID as a deletion and a creation", () => {
  const { list, changes } = cacheOf(
    [object("same", 1), object("edited", 2), object("gone", 3), object("x", 4, "old")],
    4,
  );
  list([object("same", 1), object("edited", 6), object("x", 8, "new")], 9);
  expect(changes).toEqual(["edited@2 → edited@6", "old@4 → none", "none → new@8", "gone@3 → none"]);
});

test("a metadata-only cache drops kubectl's copy of the object", () => {
  const applied = object("a", 1);
  applied.metadata.annotations = { "kubectl.kubernetes.io/last-applied-configuration": '{"data":{}}', note: "kept" };
  const { cache } = cacheOf([applied], 1, { metadataOnly: true });
  expect(cache.objects.list()[0]!.metadata.annotations).toEqual({ note: "kept" });
});

test("a write made during a relist outlives it", () => {
  const { cache, list, changes } = cacheOf([object("edited", 1)], 1);
  list([object("edited", 1)], 5, () => {
    cache.storeResponse(object("edited", 6));
    cache.storeResponse(object("made", 7));
  });
  expect(changes).toEqual(["edited@1 → edited@6", "none → made@7"]);
});

test("a relist wins over all that came before it, even when versions went back", () => {
  const { cache, list, changes } = cacheOf([], 100);
  cache.storeResponse(object("a", 101));
  list([object("a", 7)], 7);
  expect(changes).toEqual(["none → a@101", "a@101 → a@7"]);
});

test("a write that takes an object out of the selector removes it at once", () => {
  const { cache, changes } = cacheOf([object("a", 1, "a", { ours: "yes" })], 1, {
    selector: { matchLabels: { ours: "yes" } },
  });
  cache.storeResponse(object("a", 3));
  cache.storeResponse(object("never-ours", 4));
  cache.applyEvent({ type: "changed", object: object("a", 2, "a", { ours: "yes" }) });
  expect(changes).toEqual(["a@1 → none"]);
});

test("however answers and events interleave, versions never go back and the cache ends as the server is", () => {
  const steps = fc.array(fc.constantFrom("write", "delete", "theirs", "their delete", "answer", "event"), {
    maxLength: 40,
    size: "max",
  });
  fc.assert(
    fc.property(steps, (script) => {
      const { cache } = cacheOf([], 1);
      const versions: number[] = [];
      cache.changes.subscribe(({ current }) => current && versions.push(Number(current.metadata.resourceVersion)));
      const queues = { answer: [] as (() => void)[], event: [] as (() => void)[] };
      let stored: any;
      let version = 1;
      for (const step of script) {
        if (step === "answer" || step === "event") queues[step].shift()?.();
        else if (step === "write" || step === "theirs") {
          const written = (stored = object("a", ++version, stored?.metadata.uid ?? `uid${version}`));
          queues.event.push(() => cache.applyEvent({ type: "changed", object: written }));
          if (step === "write") queues.answer.push(() => cache.storeResponse(written));
        } else if (stored) {
          const last = object("a", ++version, stored.metadata.uid);
          stored = undefined;
          queues.event.push(() => cache.applyEvent({ type: "deleted", object: last }));
          if (step === "delete") queues.answer.push(() => cache.storeDeletion(last.metadata));
        }
      }
      for (const deliver of [...queues.answer, ...queues.event]) deliver();
      expect(versions).toEqual(versions.toSorted((a, b) => a - b));
      expect(cache.objects.list()).toEqual(stored ? [stored] : []);
    }),
    { seed: 7, numRuns: 3000 },
  );
});

test("objects that are alike stay apart, so that a change to a copy of one does not show in the other", () => {
  const { cache } = cacheOf([object("a", 1, "a", { app: "web" }), object("b", 2, "b", { app: "web" })], 2);
  const [first, second]: any[] = structuredClone(cache.objects.list());
  first.metadata.labels.app = "changed";
  expect(second.metadata.labels).toEqual({ app: "web" });
});
