import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { type Pins, StageError, stateSecretOf } from "./protocol.ts";
import type { Secrets } from "./secrets.ts";
import { holdsResources, parseState, stateIn } from "./state.ts";
import type { Terraform } from "./terraform.ts";

const LOCK_FILE = ".terraform.lock.hcl";
const BACKEND_FILE = ".terraform/terraform.tfstate";
/** Names the selected workspace. */
const WORKSPACE_FILE = ".terraform/environment";
/** The state of these backends would go with the run's folder. */
const FLEETING = ["local", "inmem", undefined];

/** Runs `init` with the `kubernetes` backend, unless the code has a lasting one of its own, and selects the workspace. */
export async function initialize(terraform: Terraform, secrets: Secrets): Promise<void> {
  const { module, workshop } = terraform;
  const { pins, inputs, key } = workshop.order;
  // What someone's own `init` left in the repository must not choose the backend or the workspace here.
  const isLink = lstatSync(join(module.folder, ".terraform"), { throwIfNoEntry: false })?.isSymbolicLink();
  for (const name of isLink ? [".terraform"] : [BACKEND_FILE, WORKSPACE_FILE]) module.remove(name);
  refuseCommittedState(terraform);
  if (pins?.lock) module.write(LOCK_FILE, Buffer.from(pins.lock, "base64"));

  await initWorkspace(terraform, prepareBackend(terraform, secrets));
  const { type, config }: { type?: string; config?: { secret_suffix?: string; namespace?: string } } =
    JSON.parse(module.read(BACKEND_FILE)?.toString() ?? "{}").backend ?? {};
  if (FLEETING.includes(type)) {
    throw new StageError("init", "An override file insists on a backend that keeps no state here. Remove it.");
  }

  const isOurs = config?.secret_suffix === key && config.namespace === secrets.namespace;
  const used = isOurs ? stateSecretOf(key, inputs.workspace) : undefined;
  const left = (await secrets.list(`tfstateSecretSuffix=${key}`)).find(
    // Terraform spreads a large state over Secrets whose names add `-part-1` and so on.
    (secret) => secret.metadata.name.endsWith(key) && secret.metadata.name !== used && holdsResources(stateIn(secret)),
  );
  if (left) {
    const cause = isOurs ? "The claim now uses another workspace" : "The code now has a backend of its own";
    throw new StageError(
      "init",
      `${cause}, but the Secret ${secrets.namespace}/${left.metadata.name} still lists resources. Move that state there, and delete the Secret.`,
    );
  }
  if (pins?.modules && pins.modules !== pinsOf(terraform).modules) {
    throw new StageError(
      "init",
      "A module has changed since the plan was reviewed, so it is not run. Plan again, and pin the module's version.",
    );
  }
}

/** What `init` has downloaded. */
export function pinsOf({ module, workshop }: Terraform): Required<Record<keyof Pins, string>> {
  const root = join(module.folder, ".terraform", "modules");
  const hash = createHash("sha256");
  const add = (path: string): void => {
    const entry = lstatSync(join(root, path));
    if (entry.isDirectory()) {
      // Neither of these is code, and neither is the same after each download.
      const names = readdirSync(join(root, path)).filter(
        (name) => name !== ".git" && join(path, name) !== "modules.json",
      );
      for (const name of names.sort()) add(join(path, name));
    } else {
      const content = entry.isFile()
        ? readFileSync(join(root, path))
        : readlinkSync(join(root, path)).replace(workshop.checkout, "");
      hash.update(`${path}\0${content.length}\0`).update(content);
    }
  };
  if (existsSync(root)) add("");
  return { lock: module.read(LOCK_FILE)?.toString("base64") ?? "", modules: hash.digest("base64") };
}

/** Terraform would ask whether to migrate such a state, or else pass it over and plan all that it lists as new. */
function refuseCommittedState({ module, declarations: { backend }, workshop: { order } }: Terraform): void {
  const workspaces = join(module.folder, "terraform.tfstate.d");
  const hasWorkspaces = lstatSync(workspaces, { throwIfNoEntry: false })?.isDirectory();
  const files = [
    "terraform.tfstate",
    ...(hasWorkspaces ? readdirSync(workspaces).map((name) => `terraform.tfstate.d/${name}/terraform.tfstate`) : []),
    ...(backend?.type === "local" && backend.path ? [backend.path] : []),
  ];
  const listsResources = (name: string): boolean => {
    const text = module.read(name)?.toString().trim();
    try {
      return Boolean(text) && holdsResources(parseState(text ?? ""));
    } catch {
      return true;
    }
  };
  const found = ["init", "plan"].includes(order.step) ? files.find(listsResources) : undefined;
  if (found) {
    const move = FLEETING.includes(backend?.type)
      ? "write its text to the claim's status.state, which moves it into a Secret"
      : "move it to the code's backend with `tofu init -migrate-state`";
    throw new StageError(
      "init",
      `The repository holds the state file ${module.pathOf(found)}, which no run could update. Remove it from the repository. To go on managing what it lists, first ${move}.`,
    );
  }
  // A state with nothing but outputs would raise the same question.
  for (const name of ["terraform.tfstate", "terraform.tfstate.d"]) module.remove(name);
}

/** Declares our backend if the code needs it. Returns the flags that give the claim's settings to the code's own. */
function prepareBackend({ module, declarations, workshop }: Terraform, secrets: Secrets): string[] {
  const { key, inputs } = workshop.order;
  const { backendConfigFiles = [], backendConfig, secretBackendConfig, workspace } = inputs;
  const settings = { ...secretBackendConfig, ...backendConfig };
  const hasSettings = Object.keys(settings).length > 0;
  const kubeconfig = workshop.write("kubeconfig", secrets.kubeconfig());
  if (!FLEETING.includes(declarations.backend?.type)) {
    return [
      ...backendConfigFiles.map((name) => module.locate(name, "spec.backendConfigFiles")),
      ...(hasSettings ? [workshop.write("backend.json", JSON.stringify(settings))] : []),
    ].map((file) => `-backend-config=${file}`);
  }

  if (hasSettings || backendConfigFiles.length > 0) {
    throw new StageError(
      "init",
      'The spec has backend settings, but the code declares no remote backend to take them. Add a block such as `backend "s3" {}` to the code, or remove the settings.',
    );
  }
  if (workspace && !/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(workspace)) {
    throw new StageError(
      "init",
      "spec.workspace becomes part of a Secret's name, so it may have only small letters, digits and hyphens. Rename it.",
    );
  }
  // A relative path, since a saved plan remembers it.
  const kubernetes = {
    secret_suffix: key,
    namespace: secrets.namespace,
    config_path: relative(module.folder, kubeconfig),
  };
  // Override files are applied in the order of their names.
  const name = declarations.backend ? "zzzz_kubactor_override.tf.json" : "kubactor.tf.json";
  module.write(name, JSON.stringify({ terraform: { backend: { kubernetes } } }));
  return [];
}

/** The workspace is named before `init`, since a backend may have no default one, or give no right to it. */
async function initWorkspace(terraform: Terraform, flags: string[]): Promise<void> {
  const { module } = terraform;
  const { workspace } = terraform.workshop.order.inputs;
  if (!workspace) return terraform.must("init", "init", flags);
  module.write(WORKSPACE_FILE, workspace);
  // If the workspace does not exist yet, `init` either fails or silently selects another.
  if (!(await terraform.run("init", "init", flags)).succeeded) {
    module.remove(WORKSPACE_FILE);
    await terraform.must("init", "init", flags);
  }
  if (module.read(WORKSPACE_FILE)?.toString().trim() === workspace) return;
  if (!(await terraform.run("init", "workspace select", [workspace])).succeeded) {
    await terraform.must("init", "workspace new", [workspace]);
  }
}
