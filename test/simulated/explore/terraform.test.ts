import { explore } from "kubactor/testing";
import { expect, test } from "vitest";
import { type Flow, Infrastructure, operatorFor, peopleOf, replaceTasks } from "./terraform-world.ts";

/** The real tasks stamp a run and a plan with the real time. */
const volatile = ["Secret.data.order", "*.lastexectiontime"];

async function exploreClaim(flow: Flow, tasks: "real" | "replaced", end: "applied" | "deleted", maxApplies?: number) {
  const { schedules } = await explore(
    operatorFor(flow, maxApplies),
    async (cluster, infrastructure) => {
      if (tasks === "replaced") replaceTasks(cluster, infrastructure);
      const people = peopleOf(cluster, infrastructure, flow);
      await people.apply();
      if (end === "deleted") await people.destroyAndDelete();
    },
    { outside: () => new Infrastructure(), volatile, combined: isLong ? 300 : 10 },
  );
  expect(schedules).toBeGreaterThan(100);
}

/** With this, which takes minutes, the real tasks go through a claim's whole life in both flows, with many faults at once. */
const isLong = process.env.EXPLORE === "long";
const options = isLong ? { timeout: 1_200_000 } : {};

test("in the approve-first flow, a claim is applied, destroyed and deleted under every fault", options, () =>
  exploreClaim("approve-first", isLong ? "real" : "replaced", "deleted"),
);

test("in the plan-first flow, the real tasks apply a claim under every fault", options, () =>
  exploreClaim("plan-first", "real", isLong ? "deleted" : "applied"),
);

test("with a limit, a claim gets its permit and is applied under every fault", options, () =>
  exploreClaim("approve-first", isLong ? "real" : "replaced", isLong ? "deleted" : "applied", 1),
);
