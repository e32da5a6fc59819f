import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { buildPackageJson, readPackageJson } from "../init/package-json.ts";
import { renderProjectFiles } from "../init/template.ts";
import { print, quoteForShell } from "../terminal.ts";

/** A new repository often has these files already. They are then left as they are. */
const OPTIONAL = ["README.md", ".gitignore"];

/** `kubactor init`: writes a new project from `template/`. */
export function init(folder: string, { kind, group }: { kind: string; group: string }): void {
  const files = renderProjectFiles(kind, group);
  const present = [...files.keys()].filter((path) => existsSync(join(folder, path)));
  const conflicting = present.filter((path) => !OPTIONAL.includes(path));
  if (conflicting.length > 0) {
    throw new Error(`${folder} already has ${conflicting.join(", ")}. Nothing was written: choose another folder.`);
  }
  files.set("package.json", `${JSON.stringify(buildPackageJson(folder, readPackageJson(folder)), null, 2)}\n`);
  for (const [path, text] of files) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    if (!present.includes(path)) writeFileSync(join(folder, path), text);
  }
  const relativePath = relative(".", folder);
  const steps = [...(relativePath ? [`cd ${quoteForShell(relativePath)}`] : []), "npm install", "npm run dev"];
  print(
    [
      `Made a controller for ${kind}. Its lifecycle is in machine.ts. Next:`,
      "",
      ...steps.map((step) => `  ${step}`),
    ].join("\n"),
  );
}
