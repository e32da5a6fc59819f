import { expect, test } from "vitest";
import { observe } from "../../../src/core/step/observe.ts";
import { hashBody } from "../../../src/kube/apply/applied.ts";
import { hashJson } from "../../../src/resource/formats/json-hash.ts";
import { StepHarness, chart } from "../core/harness.ts";

// These hashes are stored in annotations and checkpoints. If one changed, an upgrade would apply every child again,
// or send `resource.changed` to every machine.

const VALUES: Record<string, unknown> = {
  "sorted keys": { a: { c: [1, 2], d: null }, b: true },
  "unsorted keys": { b: true, a: { d: null, c: [1, 2] } },
  "integer-like keys": { b: 1, 10: 2, 9: 3, "-1": 4, "01": 5 },
  "a small bigint": { size: 5n },
  "a bigint that no number holds": { size: 9_007_199_254_740_993n },
  "U+0085": { "a\u0085": "b\u0085" },
  "half a surrogate pair": { text: "\ud800" },
  "undefined members": { a: undefined, b: [undefined] },
  "a date, NaN and -0": [new Date(0), Number.NaN, -0],
  "a text": "text",
};

function hashFingerprint(value: unknown): string {
  const { controller, object } = new StepHarness(chart({ Idle: {} }), { fingerprint: () => value });
  return observe(controller, object).fingerprint;
}

function hashEach(values: Record<string, unknown>, hash: (value: unknown) => string): Record<string, string> {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, hash(value)]));
}

test("the hash of an applied body never changes", () => {
  expect(hashEach(VALUES, hashBody)).toEqual({
    "U+0085": "q6UbjI70PDBwBSm_LNMkDw",
    "a bigint that no number holds": "yGZxV6LUMz28M3MhMAi3QD",
    "a date, NaN and -0": "c3YFOsZMTdG4s77DPndmaR",
    "a small bigint": "bgH6c-9_xbvcaw1qKOTAJs",
    "a text": "Hh0PJR06dvorG_yBFkB4Vy",
    "half a surrogate pair": "fTjiOISYzsA4gQJ-d1OweC",
    "integer-like keys": "sY1R2bOOL_O-ifWGJv9SZQ",
    "sorted keys": "LqAXn7YAhiEY5nGp666noW",
    "undefined members": "UIarjCGmhjl6UBXBhZYxe_",
    "unsorted keys": "LqAXn7YAhiEY5nGp666noW",
  });
});

test("the hash of a fingerprint never changes", () => {
  expect(hashEach({ ...VALUES, undefined }, hashFingerprint)).toEqual({
    "U+0085": "_Q4D2zEsJJ31Zcgo",
    "a bigint that no number holds": "IBEgdJ8CtLyDmJJD",
    "a date, NaN and -0": "G0XmThWoFsp9nzeB",
    "a small bigint": "n_87u4wP7JlshfrQ",
    "a text": "P-WFCn4umuax8jwz",
    "half a surrogate pair": "4nshhT9UrgmjJPa9",
    "integer-like keys": "SVkf8RBJjPVVHN18",
    "sorted keys": "0liC5Rk2TCdsX5Uh",
    undefined: "HY_GzrH5TGMm1tVI",
    "undefined members": "Uz9Wue7jbXGRT6x9",
    "unsorted keys": "0liC5Rk2TCdsX5Uh",
  });
});

test("the order of keys counts only on request", () => {
  const [sorted, unsorted] = [VALUES["sorted keys"], VALUES["unsorted keys"]];
  expect(hashJson(sorted, 12, "as given")).toBe(hashJson(unsorted, 12));
  expect(hashJson(unsorted, 12, "as given")).not.toBe(hashJson(unsorted, 12));
});
