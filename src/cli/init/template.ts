import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { defineResource } from "../../resource/define-resource.ts";
import { PACKAGE_ROOT } from "../package.ts";

const TEMPLATE = join(PACKAGE_ROOT, "template");
const PLACEHOLDERS = /Widget|example\.com/g;
/** Under their own names, npm and test runners would take these for kubactor's. */
const RENAMED: Record<string, string> = {
  gitignore: ".gitignore",
  dockerignore: ".dockerignore",
  "lifecycle.ts": "lifecycle.test.ts",
};
/** The names beside which the template's code uses the kind's. */
const TAKEN = ["Cluster", "ConfigMap", "Context"];

/** The text of each file of a new project, by its path. */
export function projectFiles(kind: string, group: string): Map<string, string> {
  // It refuses what Kubernetes would.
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
