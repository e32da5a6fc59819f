import { join } from "node:path";
import { z } from "zod";
import { checkDocument, text } from "./documents.ts";
import { resolveLocation, readFiles } from "./files.ts";
import { type Manifests, type ReadOptions, readManifests } from "./read.ts";
import { parseFile } from "./parse-file.ts";

const folder = text.regex(/^\w[\w.+-]*$/, "must be the name of one folder");
const schema = z.object(
  { manifests: z.array(z.object({ name: folder, version: folder }, "needs a name and a version"), "must be a list") },
  "must have a list of manifests",
);

interface PackageOptions extends ReadOptions {
  /** The folder that holds the channel files. By default it is `channels`, in the working directory. */
  base?: string | URL;
  /** The name of the channel file. By default it is `stable`. */
  channel?: string;
}

/** Reads `<base>/packages/<name>/<version>`, in the version that the file `<base>/<channel>` lists. */
export function readPackage(name: string, options: PackageOptions = {}): Manifests {
  const base = resolveLocation(options.base ?? "channels");
  const file = join(base, options.channel ?? "stable");
  const { root, contents } = readFiles(file);
  const [content] = contents.values();
  if (root === file || !content) throw new Error(`The channel ${file} must be a file, not a folder.`);
  const listed = parseFile(content, file).flatMap((document) =>
    checkDocument(schema, document).manifests.map((entry, index) => ({
      ...entry,
      place: document.locate(["manifests", index]),
    })),
  );
  const [entry, duplicate] = listed.filter((candidate) => candidate.name === name);
  if (!entry) {
    throw new Error(
      `The channel ${file} has no package "${name}". It lists: ${listed.map((other) => other.name).join(", ")}.`,
    );
  }
  if (duplicate) {
    throw new Error(`${duplicate.place}: the package "${name}" is listed twice. Keep the version that you want.`);
  }
  return readManifests(join(base, "packages", name, entry.version), options);
}
