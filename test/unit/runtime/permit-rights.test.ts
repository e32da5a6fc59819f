import { expect, test } from "vitest";
import { permitRights } from "../../../src/cli/deploy/permit-rights.ts";

const verbsFor = (permit: object) =>
  permitRights([{ permits: [{ name: "a", ...permit }] } as any], "home").flatMap(({ verbs }) => verbs);

test("only a permit with a limit needs Leases, and only one with a key deletes them", () => {
  expect(verbsFor({ limit: Infinity, key: () => "x" })).toEqual([]);
  expect(verbsFor({ limit: 1 })).toEqual(["get", "list", "watch", "create", "update"]);
  expect(verbsFor({ limit: 1, key: () => "x" })).toContain("delete");
});
