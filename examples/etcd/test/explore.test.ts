import { explore } from "kubactor/testing";
import { afterAll, test, vi } from "vitest";
import controllers from "../index.ts";
import { EtcdModel } from "./model.ts";
import { growAndShrink, replaceDead, restoreAndBackUp, rollOut } from "./scenarios.ts";

afterAll(() => vi.unstubAllGlobals());

const scenarios = Object.entries({ growAndShrink, rollOut, replaceDead, restoreAndBackUp });

test.for(scenarios)(
  "%s keeps quorum and ends the same under every fault",
  { timeout: 1_800_000 },
  async ([, scenario]) => {
    console.log(await explore(controllers, scenario, { workloads: true, outside: () => new EtcdModel() }));
  },
);
