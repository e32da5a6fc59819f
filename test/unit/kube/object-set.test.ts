import fc from "fast-check";
import { expect, test } from "vitest";
import { ObjectSet } from "../../../src/kube/cache/object-set.ts";
import { matchesSelector } from "../../../src/resource/selector.ts";

const label = fc.constantFrom("app", "tier", "constructor");
const value = fc.constantFrom("", "x", "y");
const labels = fc.dictionary(label, value);
const namespace = fc.constantFrom("a", "b");
const selector = fc.record(
  {
    matchLabels: labels,
    matchExpressions: fc.array(
      fc.record({
        key: label,
        operator: fc.constantFrom("In", "NotIn", "Exists", "DoesNotExist"),
        values: fc.array(value, { minLength: 1, maxLength: 3 }),
      }),
      { maxLength: 2 },
    ),
  },
  { requiredKeys: [] },
);
const put = fc.record({ name: fc.constantFrom("1", "2", "3"), namespace, labels: fc.option(labels) });
const list = fc.record({ scope: fc.option(namespace, { nil: undefined }), selector });

test("a list by label gives what a scan would, however objects come, change and go between lists", () => {
  const sorted = (objects: readonly any[]) => objects.map((object) => JSON.stringify(object)).sort();
  fc.assert(
    fc.property(fc.array(fc.oneof(put, list), { maxLength: 60, size: "max" }), (moves) => {
      const objects = new ObjectSet(({ metadata }) => metadata.labels?.app);
      const model = new Map<string, any>();
      for (const move of moves) {
        if ("name" in move) {
          const object: any = move.labels ? { metadata: move } : undefined;
          objects.put(move, object);
          model.set(`${move.namespace}/${move.name}`, object);
          continue;
        }
        const all = [...model.values()].filter(Boolean);
        const expected = all.filter(
          ({ metadata }) =>
            (move.scope ?? metadata.namespace) === metadata.namespace &&
            matchesSelector(move.selector, metadata.labels),
        );
        expect(sorted(objects.list(move.scope, move.selector))).toEqual(sorted(expected));
        expect(sorted(objects.indexed("x"))).toEqual(sorted(all.filter(({ metadata }) => metadata.labels.app === "x")));
      }
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("a list by label looks only at the objects that have the rarest of its values in that namespace", () => {
  const objects = new ObjectSet();
  const read = new Set<string>();
  for (let index = 0; index < 100; index++) {
    const metadata = { name: `${index}`, namespace: `${index % 2}`, labels: { app: "web", pair: `${index >> 1}` } };
    const object: any = {
      get metadata() {
        read.add(metadata.name);
        return metadata;
      },
    };
    objects.put(metadata, object);
  }
  objects.list("0", { matchLabels: { app: "web", pair: "1" } });
  read.clear();
  expect(objects.list("1", { matchLabels: { app: "web", pair: "7" } })).toHaveLength(1);
  expect([...read]).toEqual(["15"]);
});
