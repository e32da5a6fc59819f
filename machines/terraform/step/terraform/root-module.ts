import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { parseHclOutline } from "./hcl.ts";
import { StageError } from "../protocol.ts";

const MOST_FOLDERS_NAMED = 20;
const DEEPEST_FOLDER = 6;

/** What the files of a root module declare. */
export interface Declarations {
  /** `path` is that of a `local` backend, if it is written out. */
  backend?: { type: string; path?: string | undefined };
  /** The beginning of each variable's type, such as `list`. */
  types: Map<string, string>;
}

/** The folder of a checkout in which Terraform runs. */
export class RootModule {
  readonly folder: string;
  readonly #checkout: string;
  readonly #extensions: RegExp;

  /** Throws unless `path` is a folder of the checkout. Only OpenTofu reads `.tofu` files. */
  constructor(checkout: string, path: string | undefined, isOpenTofu: boolean) {
    this.#checkout = realpathSync(checkout);
    this.#extensions = isOpenTofu ? /^[^.].*\.(tf|tofu)(\.json)?$/ : /^[^.].*\.tf(\.json)?$/;
    const folder = this.#resolveInside(resolve(this.#checkout, path ?? ""), `spec.path (${path})`);
    if (!folder || !statSync(folder).isDirectory()) {
      throw new StageError("init", `spec.path (${path}) is not a folder of the repository. ${this.#suggestFolders()}`);
    }
    this.folder = folder;
  }

  /**
   * Throws if the folder has no code. Once the step has added its backend file, Terraform would accept the folder and
   * plan to destroy all that the claim owns.
   */
  requireCode(): void {
    if (this.#listCodeFiles(this.folder).length > 0) return;
    const path = this.repositoryPath("");
    const where = path ? `The folder ${path}` : "The root of the repository";
    throw new StageError("init", `${where} has no .tf file. ${this.#suggestFolders()}`);
  }

  /** Returns the real path of a file that the spec names in `field`. Throws unless it is a file of the checkout. */
  locate(name: string, field: string): string {
    const file = this.#resolveInside(resolve(this.folder, name), `${name} of ${field}`);
    if (file && statSync(file).isFile()) return file;
    throw new StageError(
      "init",
      `The repository has no file ${this.repositoryPath(name)}, which ${field} names. Give its path from spec.path.`,
    );
  }

  /** Returns the path of a file relative to the repository's root. */
  repositoryPath(name: string): string {
    return relative(this.#checkout, resolve(this.folder, name));
  }

  readDeclarations(): Declarations {
    const all = this.#listCodeFiles(this.folder);
    const read = all.filter((name) => !all.includes(name.replace(/\.tf(\.json)?$/, ".tofu$1")) || /\.tofu/.test(name));
    const isOverride = (name: string): boolean => /(^|_)override\.\w+(\.json)?$/.test(name);
    const found = [...read.filter((name) => !isOverride(name)), ...read.filter(isOverride)].map((name) =>
      (name.endsWith(".json") ? parseJsonDeclarations : parseHclDeclarations)(
        readFileSync(join(this.folder, name), "utf8"),
      ),
    );
    return {
      backend: found.findLast(({ backend }) => backend)?.backend,
      types: new Map(found.flatMap(({ types }) => [...types])),
    };
  }

  /** Replaces a file, without following a link that the repository may have there. */
  write(name: string, content: string | Buffer): void {
    this.remove(name);
    mkdirSync(dirname(join(this.folder, name)), { recursive: true });
    writeFileSync(join(this.folder, name), content, { flag: "wx", mode: 0o600 });
  }

  remove(name: string): void {
    rmSync(join(this.folder, name), { force: true, recursive: true });
  }

  /** Reads a file. Returns undefined if it is missing, or if it is a link that leads out of the checkout. */
  read(name: string): Buffer | undefined {
    const file = resolve(this.folder, name);
    const isFile = existsSync(file) && this.#contains(realpathSync(file)) && statSync(file).isFile();
    return isFile ? readFileSync(file) : undefined;
  }

  /** Follows links, and throws if they lead out of the checkout. Returns undefined if nothing is at the path. */
  #resolveInside(path: string, what: string): string | undefined {
    const real = existsSync(path) ? realpathSync(path) : undefined;
    if (this.#contains(real ?? path)) return real;
    throw new StageError("init", `${what} leads out of the repository's files. Name a place among them.`);
  }

  #contains(path: string): boolean {
    return !relative(this.#checkout, path)
      .split(sep)
      .some((name) => name === ".." || name === ".git");
  }

  #listCodeFiles(folder: string): string[] {
    return readdirSync(folder)
      .filter((name) => this.#extensions.test(name) && existsSync(join(folder, name)))
      .filter((name) => statSync(join(folder, name)).isFile())
      .sort();
  }

  #suggestFolders(): string {
    const search = (path: string, depth: number): string[] => {
      const folder = join(this.#checkout, path);
      const inner = readdirSync(folder, { withFileTypes: true })
        .filter((entry) => depth < DEEPEST_FOLDER && entry.isDirectory() && !/^\.(git|terraform)$/.test(entry.name))
        .flatMap(({ name }) => search(join(path, name), depth + 1));
      return [...(this.#listCodeFiles(folder).length > 0 ? [path] : []), ...inner];
    };
    // Folders of modules are seldom what is meant, and must not push the others off the list.
    const rankOf = (path: string): number => Number(path.split(sep).includes("modules"));
    const folders = search(".", 0).sort((a, b) => rankOf(a) - rankOf(b) || a.localeCompare(b));
    if (folders.length === 0) return "No folder of the repository has Terraform code. Check spec.url and spec.branch.";
    const more = folders.length > MOST_FOLDERS_NAMED ? `, and ${folders.length - MOST_FOLDERS_NAMED} more` : "";
    return `Set spec.path to a folder that has code: ${folders.slice(0, MOST_FOLDERS_NAMED).join(", ")}${more}.`;
  }
}

function parseHclDeclarations(text: string): Declarations {
  const { blocks } = parseHclOutline(text);
  const backend = blocks
    .flatMap((block) => (block.header[0] === "terraform" ? block.blocks : []))
    .find(({ header }) => header[0] === "backend" || header[0] === "cloud");
  const types = blocks.flatMap(({ header: [kind, name], attributes }): [string, string][] => {
    const type = attributes.get("type");
    return kind === "variable" && name && type ? [[name, type]] : [];
  });
  return {
    backend: backend && { type: backend.header[1] ?? "cloud", path: backend.attributes.get("path")?.slice(1, -1) },
    types: new Map(types),
  };
}

function parseJsonDeclarations(text: string): Declarations {
  // In JSON, each level of a block may be an object or an array of objects.
  const entriesOf = (value: unknown): [string, unknown][] =>
    [value].flat().flatMap((one) => (typeof one === "object" && one !== null ? Object.entries(one) : []));
  const under = (value: unknown, key: string): unknown[] =>
    entriesOf(value).flatMap(([name, member]) => (name === key ? member : []));
  const textAt = (value: unknown, key: string): string | undefined =>
    under(value, key).find((one) => typeof one === "string");
  let root: unknown;
  try {
    root = JSON.parse(text);
  } catch {
    // Terraform will say what is wrong with it.
  }
  const settings = under(root, "terraform");
  const [type = under(settings, "cloud").length > 0 ? "cloud" : undefined, body] =
    entriesOf(under(settings, "backend"))[0] ?? [];
  const types = entriesOf(under(root, "variable")).flatMap(([name, variable]): [string, string][] => {
    const word = /\w+/.exec(textAt(variable, "type") ?? "")?.[0];
    return word ? [[name, word]] : [];
  });
  return { backend: type === undefined ? undefined : { type, path: textAt(body, "path") }, types: new Map(types) };
}
