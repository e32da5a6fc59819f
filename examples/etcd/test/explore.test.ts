import { explore } from "kubactor/testing";
import { afterAll, expect, test, vi } from "vitest";
import controllers from "../index.ts";
import { EtcdModel } from "./model.ts";
import { growAndShrink, replaceDead, restoreAndBackUp, rollOut } from "./scenarios.ts";

afterAll(() => vi.unstubAllGlobals());

// With EXPLORE=long, every fault is tried at every point.
const breadth = process.env.EXPLORE === "long" ? {} : { sample: 3, combined: 5 };

const scenarios = Object.entries({ growAndShrink, rollOut, replaceDead, restoreAndBackUp });

test.for(scenarios)(
  "%s keeps quorum and ends the same under every fault",
  { timeout: 3_600_000 },
  async ([, scenario]) => {
    const options = { workloads: true, outside: () => new EtcdModel(), ...breadth };
    expect((await explore(controllers, scenario, options)).schedules).toBeGreaterThan(30);
  },
);
