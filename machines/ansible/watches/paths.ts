import { statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join, resolve } from "node:path";

/** Where relative playbooks and roles are looked for. */
export interface Places {
  /** The project folders: the working directory, and then the folder of the watches file. */
  projects: string[];
  env: NodeJS.ProcessEnv;
}

interface Search {
  found: string | undefined;
  tried: string[];
}

/** Splits a list such as `ANSIBLE_ROLES_PATH` into absolute paths. */
export function splitPathList(list: string = ""): string[] {
  return list
    .split(delimiter)
    .filter(Boolean)
    .map((path) => resolve(path.replace(/^~(?=\/|$)/, homedir)));
}

/** The folders in which operator-sdk's image and kubactor's Dockerfile put a project. */
const IMAGE_FOLDER = /^\/(opt\/ansible|app)\//;

/** Lists where a file may be. A path that is written for the project's image is also looked for in the checkout. */
function listCandidates(name: string, { projects }: Places): string[] {
  return [name, name.replace(IMAGE_FOLDER, "./")].flatMap((path) => projects.map((project) => resolve(project, path)));
}

export function findPlaybook(name: string, places: Places): Search {
  return search(listCandidates(name, places), "isFile");
}

export function findRole(name: string, { projects, env }: Places): Search {
  if (isAbsolute(name)) return search(listCandidates(name, { projects, env }), "isDirectory");
  const [, namespace, collection = "", role = ""] = /^([^./]+)\.([^./]+)\.([^./]+)$/.exec(name) ?? [];
  const collections = splitPathList(
    env.ANSIBLE_COLLECTIONS_PATH || `/usr/share/ansible/collections${delimiter}~/.ansible/collections`,
  );
  return search(
    [
      ...(namespace
        ? collections.map((path) => join(path, "ansible_collections", namespace, collection, "roles", role))
        : []),
      ...splitPathList(env.ANSIBLE_ROLES_PATH).flatMap((path) => [resolve(path, name), resolve(path, "roles", name)]),
      ...projects.map((project) => resolve(project, "roles", name)),
    ],
    "isDirectory",
  );
}

function search(candidates: string[], test: "isFile" | "isDirectory"): Search {
  const passes = (path: string): boolean => {
    try {
      return statSync(path)[test]();
    } catch {
      return false;
    }
  };
  return { found: candidates.find(passes), tried: [...new Set(candidates)] };
}
