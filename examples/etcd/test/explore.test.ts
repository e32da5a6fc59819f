import { explore } from "kubactor/testing";
import { afterAll, expect, test, vi } from "vitest";
import controllers from "../index.ts";
import { EtcdModel } from "./model.ts";
import { growAndShrink, replaceDead, restoreAndBackUp, rollOut } from "./scenarios.ts";

afterAll(() => vi.unstubAllGlobals());

// With EXPLORE=long, every fault is tried at every point.
const breadth = process.env.EXPLORE === "long" ? {} : { sample: 2, combined: 2 };

// A snapshot is named after its time, and a command that was lost with the status is sent again later.
const volatile = [
  "lastBackup.file",
  "machine.context.lastBackup.file",
  "machine.context.lastBackupAt",
  "machine.context.pendingBackup.file",
].map((path) => `EtcdCluster.status.${path}`);

const scenarios = Object.entries({ growAndShrink, rollOut, replaceDead, restoreAndBackUp });

test.for(scenarios)(
  "%s keeps quorum and ends the same under every fault",
  { timeout: 3_600_000 },
  async ([, scenario]) => {
    const options = { workloads: true, outside: () => new EtcdModel(), volatile, ...breadth };
    const { schedules } = await explore(controllers, scenario, options);
    expect(schedules).toBeGreaterThanOrEqual(22);
    console.log(`${schedules} schedules.`);
  },
);
