import { join } from "node:path";
import { CLOCK_STEP } from "../../bench/process.ts";
import { readJournal } from "../../bench/soak/journal.ts";
import operator, { Tally } from "../../bench/soak/operator.ts";
import { findOperatorDefinition } from "../../src/runtime/operator.ts";
import { startCli } from "./cli.ts";
import { createWorld } from "./world.ts";

export { Tally };

export const lease = (duration: string, deadline: string, retry: string) => [
  `--leader-elect-lease-duration=${duration}`,
  `--leader-elect-renew-deadline=${deadline}`,
  `--leader-elect-retry-period=${retry}`,
];

/**
 * Creates a world in which the soak test's operator runs as real processes. A process uses the proxy only if it is
 * `proxied`.
 */
export async function createTallyWorld() {
  const world = await createWorld();
  const file = join(world.folder, "journal");
  await world.install(...(findOperatorDefinition(operator) as any).controllers({ options: { journal: file } }));
  const spawn = (flags: string[], proxied = false) =>
    startCli(
      [
        "run",
        "bench/soak/operator.ts",
        "--journal",
        file,
        "-n",
        world.namespace,
        "--leader-election-namespace",
        world.namespace,
        ...flags,
      ],
      { KUBECONFIG: proxied ? world.kubeconfigFor() : world.cluster.kubeconfig },
      CLOCK_STEP,
    );
  return { ...world, spawn, journal: () => readJournal(file) };
}

export type TallyWorld = Awaited<ReturnType<typeof createTallyWorld>>;
