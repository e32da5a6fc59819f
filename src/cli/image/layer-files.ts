import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, join, posix, relative, resolve } from "node:path";
import { PACKAGE, PACKAGE_ROOT } from "../package.ts";
import { type Bundle, locateBuiltIn } from "./bundle.ts";
import { isInside, PACKAGE_FOLDER, PROJECT_FOLDER, toImagePath } from "./paths.ts";

export interface LayerFile {
  content: Buffer;
  isExecutable: boolean;
}

/** The files of a layer, by their absolute paths in the image. */
export type LayerFiles = Map<string, LayerFile>;

interface Copy {
  from: string;
  to: string;
}

/** The layer is made in memory, so this caps it. */
const MAX_BYTES = 512 * 1024 * 1024;
/** These often hold credentials or are large, so only `--include` with their own path adds them. */
const SKIPPED = /^(\.|node_modules$|__pycache__$)/;
/** The parts of an Ansible project that operator-sdk puts into its image. */
const ANSIBLE_PROJECT = ["watches.yaml", "playbook.yml", "playbooks", "roles"];

/** Gathers the bundle, the licences of the packages in it, and the files that its code reads. */
export function collectLayerFiles(bundle: Bundle, included: readonly string[]): LayerFiles {
  const files: LayerFiles = new Map();
  let size = 0;
  const copy = ({ from, to }: Copy, parents: string[] = []): void => {
    const stats = statSync(from, { throwIfNoEntry: false });
    if (stats?.isFile() && !files.has(to)) {
      size += stats.size;
      if (size > MAX_BYTES) throw new Error(`With ${from}, the layer is over 512 MiB. Put large files into the base.`);
      files.set(to, { content: readFileSync(from), isExecutable: (stats.mode & 0o100) !== 0 });
    }
    if (!stats?.isDirectory()) return;
    const folder = realpathSync(from);
    if (parents.includes(folder)) throw new Error(`${from} is a link to a folder that holds it. Remove the link.`);
    for (const name of readdirSync(from)) {
      if (!SKIPPED.test(name)) copy({ from: join(from, name), to: `${to}/${name}` }, [...parents, folder]);
    }
  };
  const copies = [included.map(toIncludedCopy), listReferenced(bundle), listSupport(bundle), listLicences(bundle)];
  for (const one of copies.flat()) copy(one);

  const { name, version, type } = PACKAGE;
  const packageJson = JSON.stringify({ name, version, type, exports: { "./package.json": "./package.json" } });
  for (const [path, text] of new Map(bundle.files).set(`${PACKAGE_FOLDER}/package.json`, packageJson)) {
    files.set(path, { content: Buffer.from(text), isExecutable: false });
  }
  return files;
}

function toIncludedCopy(path: string): Copy {
  if (!existsSync(path)) throw new Error(`--include ${path}: there is no such file or folder.`);
  if (!isInside(".", path)) {
    throw new Error(`--include ${path} is outside the current folder. Run kubactor image in a folder that holds it.`);
  }
  return { from: resolve(path), to: posix.join(PROJECT_FOLDER, relative(".", path)) };
}

function listReferenced({ references, sources }: Bundle): Copy[] {
  return sources.flatMap((file) =>
    (references.get(file) ?? []).flatMap((from) => {
      const path = relative(dirname(file), from);
      const isHidden = path.split("/").some((part) => part !== ".." && SKIPPED.test(part));
      // A module that names its own folder, or one above, would bring in the whole project.
      if (isInside(from, file) || isHidden || !existsSync(from)) return [];
      const to = posix.join(posix.dirname(toImagePath(file)), path);
      if (to === toImagePath(from)) return [{ from, to }];
      if (to.includes("/node_modules/") || toImagePath(file).includes("/node_modules/")) return [];
      throw new Error(`${relative(".", file)} reads ${path}. Run kubactor image in a folder that holds them both.`);
    }),
  );
}

/** Lists the files that the built-in operators run or read beside their code. */
function listSupport({ sources }: Bundle): Copy[] {
  const ofPackage = (path: string, to: string = path): Copy => ({
    from: join(PACKAGE_ROOT, path),
    to: `${PACKAGE_FOLDER}/${to}`,
  });
  const step = "dist/machines/terraform/step/main.js";
  const byOperator = {
    ansible: [
      ofPackage("machines/ansible/support"),
      ...ANSIBLE_PROJECT.map((path) => ({ from: resolve(path), to: `${PROJECT_FOLDER}/${path}` })),
    ],
    // The local runner uses the first, and a Job's Pod the second.
    terraform: [ofPackage(step), ofPackage(step, "step/main.js")],
  };
  return Object.entries(byOperator).flatMap(([name, copies]) => (sources.includes(locateBuiltIn(name)) ? copies : []));
}

function listLicences({ sources }: Bundle): Copy[] {
  const packages = sources.map((file) => /^.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(file));
  const names = new Map(packages.flatMap((match) => (match ? [[match[0], match[1]]] : [])));
  names.set(PACKAGE_ROOT, "kubactor").set(join(PACKAGE_ROOT, "dist/src/chunks"), "kubactor");
  return [...names].flatMap(([folder, name]) =>
    readdirSync(folder)
      .filter((file) => /^(licen[cs]e|notice|copying)\b/i.test(file) && !file.endsWith(".js"))
      .map((file) => ({ from: join(folder, file), to: `${PACKAGE_FOLDER}/licenses/${name}/${file}` })),
  );
}
