import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import { type Flow, Infrastructure, operatorFor, peopleOf, replaceTasks } from "./terraform-world.ts";

/** The real tasks stamp a run and a plan with the real time. */
const volatile = ["Secret.data.order", "*.lastexectiontime"];

async function exploreClaim(flow: Flow, tasks: "real" | "replaced", end: "applied" | "deleted", combined: number) {
  const { schedules } = await explore(
    operatorFor(flow),
    async (cluster, infrastructure) => {
      if (tasks === "replaced") replaceTasks(cluster, infrastructure);
      const people = peopleOf(cluster, infrastructure, flow);
      await people.apply();
      if (end === "deleted") await people.destroyAndDelete();
    },
    { outside: () => new Infrastructure(), volatile, combined },
  );
  expect(schedules).toBeGreaterThan(100);
}

test("in the approve-first flow, a claim is applied, destroyed and deleted under every fault", () =>
  exploreClaim("approve-first", "replaced", "deleted", 10));

test("in the plan-first flow, the real tasks apply a claim under every fault", () =>
  exploreClaim("plan-first", "real", "applied", 10));

// These take minutes.
test.runIf(process.env.EXPLORE === "long").each(["approve-first", "plan-first"] as const)(
  "in the %s flow, the real tasks take a claim through its whole life under every fault, and many at once",
  (flow) => exploreClaim(flow, "real", "deleted", 300),
  1_200_000,
);
