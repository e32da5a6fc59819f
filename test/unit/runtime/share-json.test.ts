import fc from "fast-check";
import { expect, test } from "vitest";
import { freezeSharing } from "../../../src/runtime/status/share-json.ts";

test("sharing parts with a similar object changes no value, and leaves all of it frozen", () => {
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(0, "0", null, false, "text"),
      fc.array(tie("json"), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom("a", "b", "0", "length", "__proto__"), tie("json"), { maxKeys: 2 }),
    ),
  }));
  const isFrozen = (part: any): boolean =>
    typeof part !== "object" || part === null || (Object.isFrozen(part) && Object.values(part).every(isFrozen));
  fc.assert(
    fc.property(json, json, (one, other) => {
      const [text, otherText] = [JSON.stringify(one), JSON.stringify(other)];
      const similar = freezeSharing(JSON.parse(otherText), undefined);
      const shared = freezeSharing(JSON.parse(text), similar);
      expect([JSON.stringify(shared), isFrozen(shared), shared === similar]).toEqual([text, true, text === otherText]);
    }),
    { seed: 1, numRuns: 2000 },
  );
  const similar = freezeSharing({ name: "a", spec: { ports: [80] } }, undefined);
  expect(freezeSharing({ name: "b", spec: { ports: [80] } }, similar).spec).toBe(similar.spec);
});
