import fc from "fast-check";
import { parseJson, stringifyJson } from "kubactor";
import { expect, test } from "vitest";
import { parseLimitedObject, parseList, parseWatchEvent } from "../../../src/kube/transport/object-limits.ts";

const FAULT = "kubactor.dev/oversized";
const metadata = { name: "a", annotations: { note: '"}],{\\' } };
const many = (count: number) => Array.from({ length: count }, () => ({}));
const nested = (depth: number) => "[".repeat(depth) + "]".repeat(depth);

async function* inChunks(text: string, size: number) {
  for (let at = 0; at < text.length; at += size) yield text.slice(at, at + size);
}

test("integers that a number would change come out as they went in, and all else is as in JSON", () => {
  const text =
    '{"a":[9007199254740993,-9223372036854775807,1000000000000000000,0.12345678901234568],"b":":9007199254740993"}';
  expect(parseJson(text)).toEqual({
    a: [9007199254740993n, -9223372036854775807n, 1e18, 0.12345678901234568],
    b: ":9007199254740993",
  });
  expect(stringifyJson(parseJson(text))).toBe(text);
});

test("a list gives the same objects as JSON.parse, wherever its chunks are cut", () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fc.dictionary(fc.string(), fc.jsonValue()), { maxLength: 5 }),
      fc.integer({ min: 1, max: 50 }),
      async (items, size) => {
        const text = JSON.stringify({ kind: "List", items, metadata: { continue: '[{"\\' } });
        expect(await parseList(inChunks(text, size))).toEqual(parseJson(text));
      },
    ),
    { seed: 5, numRuns: 200 },
  ));

test("a list that is cut short is refused", async () => {
  await expect(parseList(inChunks('{"items":[{"a":1},{"b"', 5))).rejects.toThrow(SyntaxError);
});

test("an object just inside the limits is whole", () => {
  const text = `{"metadata":${JSON.stringify(metadata)},"spec":${JSON.stringify(many(99_000))},"deep":${nested(256)}}`;
  expect(parseLimitedObject(text)).toEqual(JSON.parse(text));
});

test("beyond them only the part at fault is left out, in an answer, a watch event and a list", async () => {
  const status = { phase: "Ready" };
  const text = JSON.stringify({ kind: "A", metadata, spec: { a: 1 }, status: { ...status, theirs: many(200_000) } });
  const annotations = {
    ...metadata.annotations,
    [FAULT]: expect.stringMatching(/^status.theirs holds 200,001 values/),
  };
  const object = { kind: "A", metadata: { ...metadata, annotations }, spec: { a: 1 }, status };
  expect(parseLimitedObject(text)).toEqual(object);
  expect(parseWatchEvent(`{"type":"ADDED","object":${text}}`)).toEqual({ type: "ADDED", object });
  expect(await parseList(inChunks(`{"items":[${text},{}]}`, 65_536))).toEqual({ items: [object, {}] });
});

test("managed fields that are too deep are dropped with no fault", () => {
  const text = `{"metadata":{"name":"a","managedFields":${nested(300)}},"spec":{}}`;
  expect(parseLimitedObject(text)).toEqual({ metadata: { name: "a" }, spec: {} });
});
