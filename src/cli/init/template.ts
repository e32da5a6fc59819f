import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { defineResource } from "../../resource/define-resource.ts";
import { PACKAGE_ROOT } from "../package.ts";

const TEMPLATE = join(PACKAGE_ROOT, "template");
const PLACEHOLDERS = /Widget|example\.com/g;
/** These files have other names in the template, or npm and test runners would treat them as kubactor's own. */
const RENAMED: Record<string, string> = {
  gitignore: ".gitignore",
  dockerignore: ".dockerignore",
  "lifecycle.ts": "lifecycle.test.ts",
};
/** The template's code already uses these identifiers, so a kind of such a name is exported under another one. */
const TAKEN = ["Cluster", "ConfigMap", "Context"];

/** The text of each file of a new project, by its path. */
export function renderProjectFiles(kind: string, group: string): Map<string, string> {
  // This throws on a group or kind that Kubernetes would refuse.
  defineResource({ group, kind, version: "v1", spec: z.object({}) });
  const paths = readdirSync(TEMPLATE, { recursive: true, encoding: "utf8" }).sort();
  const filled = (path: string): string => {
    const text = readFileSync(join(TEMPLATE, path), "utf8");
    const identifier = path.endsWith(".ts") && TAKEN.includes(kind) ? `${kind}Resource` : kind;
    return text.replace(PLACEHOLDERS, (found, at: number) => {
      if (found !== "Widget") return group;
      return text[at - 1] === '"' ? kind : identifier;
    });
  };
  const files = paths.filter((path) => statSync(join(TEMPLATE, path)).isFile());
  return new Map(files.map((path) => [RENAMED[path] ?? path, filled(path)]));
}
