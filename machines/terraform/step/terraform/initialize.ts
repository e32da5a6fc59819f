import { createHash } from "node:crypto";
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { type DependencyPins, StageError, stateSecretName } from "../protocol.ts";
import type { SecretClient } from "../secret-client.ts";
import { holdsResources, parseState, decodeStateSecret } from "../state/state.ts";
import type { Terraform } from "./terraform.ts";

const LOCK_FILE = ".terraform.lock.hcl";
const BACKEND_FILE = ".terraform/terraform.tfstate";
/** The file in which Terraform keeps the name of the selected workspace. */
const WORKSPACE_FILE = ".terraform/environment";

/** Whether a backend's state outlives the run. That of `local` or `inmem` would be lost with the run's folder. */
export function isRemoteBackend(type: string | undefined): boolean {
  return type !== undefined && type !== "local" && type !== "inmem";
}

/** Runs `init` and selects the workspace. The `kubernetes` backend is used unless the code declares a remote one. */
export async function initialize(terraform: Terraform, secrets: SecretClient): Promise<void> {
  const { module, context } = terraform;
  const { pins, inputs, key } = context.request;
  // Files that someone committed after running `init` must not choose the backend or the workspace here.
  const isLink = lstatSync(join(module.folder, ".terraform"), { throwIfNoEntry: false })?.isSymbolicLink();
  for (const name of isLink ? [".terraform"] : [BACKEND_FILE, WORKSPACE_FILE]) module.remove(name);
  refuseCommittedState(terraform);
  if (pins?.lock) module.write(LOCK_FILE, Buffer.from(pins.lock, "base64"));

  await initWorkspace(terraform, prepareBackend(terraform, secrets));
  const { type, config }: { type?: string; config?: { secret_suffix?: string; namespace?: string } } =
    JSON.parse(module.read(BACKEND_FILE)?.toString() ?? "{}").backend ?? {};
  if (!isRemoteBackend(type)) {
    throw new StageError("init", "An override file insists on a backend that keeps no state here. Remove it.");
  }

  const isOurs = config?.secret_suffix === key && config.namespace === secrets.namespace;
  const used = isOurs ? stateSecretName(key, inputs.workspace) : undefined;
  const left = (await secrets.list(`tfstateSecretSuffix=${key}`)).find(
    // Terraform spreads a large state over Secrets whose names add `-part-1` and so on.
    (secret) =>
      secret.metadata.name.endsWith(key) && secret.metadata.name !== used && holdsResources(decodeStateSecret(secret)),
  );
  if (left) {
    const cause = isOurs ? "The claim now uses another workspace" : "The code now has a backend of its own";
    throw new StageError(
      "init",
      `${cause}, but the Secret ${secrets.namespace}/${left.metadata.name} still lists resources. Move that state there, and delete the Secret.`,
    );
  }
  if (pins?.modules && pins.modules !== readPins(terraform).modules) {
    throw new StageError(
      "init",
      "A module has changed since the plan was reviewed, so it is not run. Plan again, and pin the module's version.",
    );
  }
}

/** Returns the lock file and a digest of the modules that `init` has downloaded. */
export function readPins({ module, context }: Terraform): Required<Record<keyof DependencyPins, string>> {
  const root = join(module.folder, ".terraform", "modules");
  const hash = createHash("sha256");
  const add = (path: string): void => {
    const entry = lstatSync(join(root, path));
    if (entry.isDirectory()) {
      // These two are not code, and they differ after each download.
      const names = readdirSync(join(root, path)).filter(
        (name) => name !== ".git" && join(path, name) !== "modules.json",
      );
      for (const name of names.sort()) add(join(path, name));
    } else {
      const content = entry.isFile()
        ? readFileSync(join(root, path))
        : readlinkSync(join(root, path)).replace(context.checkout, "");
      hash.update(`${path}\0${content.length}\0`).update(content);
    }
  };
  if (existsSync(root)) add("");
  return { lock: module.read(LOCK_FILE)?.toString("base64") ?? "", modules: hash.digest("base64") };
}

/**
 * Throws if the repository holds a state file that lists resources. Terraform would ask whether to migrate that state,
 * or else ignore it and plan all its resources as new.
 */
function refuseCommittedState({ module, declarations: { backend }, context: { request } }: Terraform): void {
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
  const found = ["init", "plan"].includes(request.step) ? files.find(listsResources) : undefined;
  if (found) {
    const move = isRemoteBackend(backend?.type)
      ? "move it to the code's backend with `tofu init -migrate-state`"
      : "write its text to the claim's status.state, which moves it into a Secret";
    throw new StageError(
      "init",
      `The repository holds the state file ${module.repositoryPath(found)}, which no run could update. Remove it from the repository. To go on managing what it lists, first ${move}.`,
    );
  }
  // Terraform would also ask whether to migrate a state that holds only outputs.
  for (const name of ["terraform.tfstate", "terraform.tfstate.d"]) module.remove(name);
}

/** Declares the `kubernetes` backend if the code has no remote one. Otherwise returns the flags that configure that. */
function prepareBackend({ module, declarations, context }: Terraform, secrets: SecretClient): string[] {
  const { key, inputs } = context.request;
  const { backendConfigFiles = [], backendConfig, secretBackendConfig, workspace } = inputs;
  const settings = { ...secretBackendConfig, ...backendConfig };
  const hasSettings = Object.keys(settings).length > 0;
  const kubeconfig = context.write("kubeconfig", secrets.kubeconfig());
  if (isRemoteBackend(declarations.backend?.type)) {
    return [
      ...backendConfigFiles.map((name) => module.locate(name, "spec.backendConfigFiles")),
      ...(hasSettings ? [context.write("backend.json", JSON.stringify(settings))] : []),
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
  // The path is relative, since a saved plan stores it and may be applied elsewhere.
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

/** Selects the workspace before `init`, since a backend may have no default workspace, or deny access to it. */
async function initWorkspace(terraform: Terraform, flags: string[]): Promise<void> {
  const { module } = terraform;
  const { workspace } = terraform.context.request.inputs;
  if (!workspace) return terraform.runOrThrow("init", "init", flags);
  module.write(WORKSPACE_FILE, workspace);
  // If the workspace does not exist yet, `init` either fails or silently selects another.
  if (!(await terraform.run("init", "init", flags)).succeeded) {
    module.remove(WORKSPACE_FILE);
    await terraform.runOrThrow("init", "init", flags);
  }
  if (module.read(WORKSPACE_FILE)?.toString().trim() === workspace) return;
  if (!(await terraform.run("init", "workspace select", [workspace])).succeeded) {
    await terraform.runOrThrow("init", "workspace new", [workspace]);
  }
}
