import { accessSync, constants, existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import type { AnsibleOptions } from "../config/options.ts";
import { packagePath } from "../package-path.ts";
import { type Places, splitPathList } from "../watches/paths.ts";

const DEFAULT_ROLES = ["~/.ansible/roles", "/usr/share/ansible/roles", "/etc/ansible/roles"];

/** Returns the operator's environment, with the variables that a flag overrides set from that flag. */
export function withFlags(env: NodeJS.ProcessEnv, options: AnsibleOptions): NodeJS.ProcessEnv {
  return {
    ...env,
    ANSIBLE_ROLES_PATH: options.ansibleRolesPath ?? env.ANSIBLE_ROLES_PATH,
    ANSIBLE_COLLECTIONS_PATH: options.ansibleCollectionsPath ?? env.ANSIBLE_COLLECTIONS_PATH,
  };
}

/** Builds the environment that every run inherits. Its paths are absolute, since Ansible runs in another folder. */
export function buildRunEnvironment({ env, projects }: Places): NodeJS.ProcessEnv {
  const list = (...paths: string[]): string | undefined => [...new Set(paths)].join(delimiter) || undefined;
  const projectRoles = projects.map((project) => join(project, "roles")).filter((folder) => existsSync(folder));
  const roles = env.ANSIBLE_ROLES_PATH ? splitPathList(env.ANSIBLE_ROLES_PATH) : undefined;
  const direct = [env.no_proxy ?? env.NO_PROXY, "127.0.0.1"].filter(Boolean).join(",");
  return {
    ...env,
    ANSIBLE_ROLES_PATH: list(
      ...(roles ?? []),
      ...projectRoles,
      ...(roles || projectRoles.length === 0 ? [] : DEFAULT_ROLES),
    ),
    ANSIBLE_COLLECTIONS_PATH: list(...splitPathList(env.ANSIBLE_COLLECTIONS_PATH)),
    ANSIBLE_INVENTORY: env.ANSIBLE_INVENTORY ? resolve(env.ANSIBLE_INVENTORY) : undefined,
    // Ansible searches this after its collections path, so an installed operator_sdk.util takes precedence over ours.
    PYTHONPATH: list(...splitPathList(env.PYTHONPATH), packagePath("support")),
    NO_PROXY: direct,
    no_proxy: direct,
  };
}

/** Throws unless Ansible is installed. */
export function requireAnsible(env: NodeJS.ProcessEnv): void {
  for (const program of ["ansible-runner", "ansible-playbook"]) {
    if (!splitPathList(env.PATH).some((folder) => isProgram(join(folder, program)))) {
      throw new Error(
        `There is no ${program} on PATH. Install it, as with: pip install ansible-core ansible-runner kubernetes.`,
      );
    }
  }
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
