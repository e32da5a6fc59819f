import { mkdir, writeFile } from "node:fs/promises";
import { basename, delimiter, dirname, join } from "node:path";
import { stringifyJson } from "kubactor";
import { packagePath } from "../package-path.ts";
import type { PlaybookOrRole } from "../watches/schema.ts";
import { provideHome } from "./home.ts";
import { buildInventory } from "./inventory.ts";

export interface RunnerInputs {
  content: PlaybookOrRole;
  vars: Record<string, unknown>;
  kubeconfig: object;
  verbosity: number;
  /** Further arguments for ansible-playbook, which are split as a shell would split them. */
  arguments: string | undefined;
  /** Where to keep the artifacts. If undefined, they are removed with the run's folder. */
  artifacts: { folder: string; keep: number } | undefined;
  env: NodeJS.ProcessEnv;
}

/** The arguments and environment of ansible-runner. */
export interface RunnerCommand {
  args: string[];
  env: NodeJS.ProcessEnv;
}

/**
 * Writes ansible-runner's input files into `data`, the run's private folder, and returns the command to run. Nothing
 * from the resource appears on the command line except its name, as part of a path.
 */
export async function prepareRunFolder(data: string, inputs: RunnerInputs): Promise<RunnerCommand> {
  const { content, env, verbosity, artifacts } = inputs;
  const temporary = join(data, "tmp");
  // ansible-runner passes on a folder named `inventory` in place of ANSIBLE_INVENTORY.
  const inventory = env.ANSIBLE_INVENTORY ? "defaults/hosts.json" : "inventory/hosts.json";
  const files = {
    "env/extravars": stringifyJson(inputs.vars),
    // PATH is set here because a launcher such as pyenv's puts its own folder first on the runner's PATH.
    "env/envvars": JSON.stringify({ PATH: [packagePath("support/bin"), env.PATH].join(delimiter) }),
    "env/cmdline": inputs.arguments?.replace(/^'(.*)'$/s, "$1"),
    [inventory]: JSON.stringify(buildInventory(env)),
    kubeconfig: JSON.stringify(inputs.kubeconfig),
  };
  await mkdir(temporary, { recursive: true, mode: 0o700 });
  if (artifacts) await mkdir(artifacts.folder, { recursive: true, mode: 0o700 });
  for (const [name, text] of Object.entries(files)) {
    if (!text) continue;
    await mkdir(dirname(join(data, name)), { recursive: true });
    await writeFile(join(data, name), text, { mode: 0o600 });
  }

  const args = ["run", data, "--json", `--ident=${new Date().toISOString().replaceAll(":", "")}`];
  if ("playbook" in content) args.push(`--playbook=${content.playbook}`);
  else {
    args.push(`--role=${basename(content.role)}`, `--roles-path=${dirname(content.role)}`, "--hosts=localhost");
    if (env.ANSIBLE_GATHERING === "explicit") args.push("--role-skip-facts");
  }
  if (verbosity > 0) args.push(`-${"v".repeat(Math.min(verbosity, 7))}`);
  if (artifacts) args.push(`--artifact-dir=${artifacts.folder}`, `--rotate-artifacts=${artifacts.keep}`);
  const kubeconfig = join(data, "kubeconfig");
  const folders = {
    HOME: await provideHome(env, join(data, "home")),
    TMPDIR: temporary,
    ANSIBLE_LOCAL_TEMP: temporary,
    KUBECACHEDIR: temporary,
    ANSIBLE_INVENTORY: env.ANSIBLE_INVENTORY && `${join(data, inventory)},${env.ANSIBLE_INVENTORY}`,
  };
  return { args, env: { ...env, ...folders, KUBECONFIG: kubeconfig, K8S_AUTH_KUBECONFIG: kubeconfig } };
}
