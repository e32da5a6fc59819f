import { expect, test } from "vitest";
import { buildDependentDetails } from "../../../visualizations/server/object-details.ts";

test("a dependent that holds an integer beyond 2^53 keeps its content", () => {
  const spec = { activeDeadlineSeconds: 9_007_199_254_740_993n };
  const job = { apiVersion: "batch/v1", kind: "Job", metadata: { name: "job", uid: "1", resourceVersion: "1" }, spec };
  expect(buildDependentDetails(job).content).toMatchObject({ spec });
});
