import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { installCrd } from "../../../src/kube/client/install.ts";
import { kindIn } from "../../fixtures/ansible/kinds.ts";
import { ROOT, startCli } from "../../support/cli.ts";
import { createWorld, unique } from "../../support/world.ts";

export const FIXTURES = `${ROOT}test/fixtures/ansible`;

/** The fixture project in a group of its own, and ways to run the built command line on it. */
export async function createProject() {
  const world = await createWorld();
  const group = `${unique("ansible")}.example.com`;
  const [Site, Chore, Typo] = [kindIn(group, "Site"), kindIn(group, "Chore"), kindIn(group, "Typo")];
  await Promise.all([Site, Chore, Typo].map(({ crd }) => installCrd(world.admin, crd)));
  const temporary = join(world.folder, "tmp");
  mkdirSync(temporary);

  function start(flags: string[] = [], env: NodeJS.ProcessEnv = {}, operator = "ansible") {
    const cli = startCli(["run", operator, "--watches-file", `${FIXTURES}/watches.yaml`, ...flags], {
      KUBECONFIG: world.cluster.kubeconfig,
      WATCH_NAMESPACE: world.namespace,
      GROUP: group,
      HOME: world.folder,
      TMPDIR: temporary,
      LC_ALL: "C.UTF-8",
      ANSIBLE_GATHERING: "explicit",
      ...env,
    });
    const logs = (): any[] =>
      cli.output.stderr
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    return { ...cli, logs, runs: () => logs().filter(({ msg }) => msg.startsWith("The run ")).length };
  }

  /** The files that runs have left. */
  const leftovers = () =>
    readdirSync(temporary, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && entry.parentPath.includes("kubactor-ansible"))
      .map(({ name }) => name);
  return { world, group, Site, Chore, Typo, start, leftovers };
}

export const RESTING = { status: { machine: { state: { Running: { Waiting: "Watching" } } } } };
