import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { entryIn } from "../fixtures/journal.ts";
import { runCli, startCli } from "./cli.ts";
import { createWorld, unique } from "./world.ts";

export const JOURNAL = "test/fixtures/journal.ts";
export const GROUP = `${unique("journal")}.example.com`;
export const Entry = entryIn(GROUP);

let installed = false;

/** Creates a world in which the operator of test/fixtures/journal.ts runs as a real process. */
export async function createJournalWorld(...allowed: string[]) {
  const world = await createWorld();
  const env = { KUBECONFIG: world.kubeconfigFor() };
  if (!installed) {
    writeFileSync(join(world.folder, "crd.yaml"), (await runCli(["crds", JOURNAL, "--group", GROUP])).stdout);
    await world.kubectl("apply", "-f", join(world.folder, "crd.yaml"));
    await world.established(`entries.${GROUP}`);
    installed = true;
  }
  const allow = (task: string) => writeFileSync(join(world.folder, task), "");
  allowed.forEach(allow);
  const file = join(world.folder, "journal");
  return {
    ...world,
    allow,
    cli: (...args: string[]) => runCli(args, env),
    spawn: (...flags: string[]) =>
      startCli(
        ["run", JOURNAL, "--group", GROUP, "--journal-folder", world.folder, "-n", world.namespace, ...flags],
        env,
      ),
    journal: () =>
      existsSync(file)
        ? readFileSync(file, "utf8")
            .trim()
            .split("\n")
            .map((line) => JSON.parse(line))
        : [],
  };
}
