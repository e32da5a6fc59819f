import { expect, test } from "vitest";
import { compileLabelFilter, parseSelector } from "../../../src/resource/selector.ts";

const VALUES = ["0", "7", "8", "010", "9007199254740993", "8.5", "x", "", undefined];

test.for([
  ["n>7", ["8", "010", "9007199254740993"]],
  [" n < 7 ", ["0"]],
  ["n>7,n<10", ["8"]],
  ["n>9007199254740992", ["9007199254740993"]],
  ["n in (7,8),n>7", ["8"]],
  ["!n", [undefined]],
  ["", VALUES],
] as const)("the filter %j", ([text, passing]) => {
  const passes = compileLabelFilter(text);
  expect(VALUES.filter((n) => passes(n === undefined ? undefined : { n }))).toEqual(passing);
});

test.for(["n>", "n>x", "n>=7", "n<-1", "n>1.5"])("%s needs a whole number", (text) => {
  expect(() => compileLabelFilter(text)).toThrow(`"${text}" needs a whole number`);
});

test("a controller's selector says why it cannot compare numbers", () => {
  expect(() => parseSelector("n>7")).toThrow(
    '"n>7" is not a label selector that a controller can have, since it compares numbers.',
  );
});
