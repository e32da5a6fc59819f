import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { packageJsonFor, packageJsonIn } from "./init/package-json.ts";
import { projectFiles } from "./init/template.ts";
import { print, quoted } from "./terminal.ts";

/** A new repository often has these already. */
const OPTIONAL = ["README.md", ".gitignore"];

export function init(folder: string, { kind, group }: { kind: string; group: string }): void {
  const files = projectFiles(kind, group);
  const present = [...files.keys()].filter((path) => existsSync(join(folder, path)));
  const inTheWay = present.filter((path) => !OPTIONAL.includes(path));
  if (inTheWay.length > 0) {
    throw new Error(`${folder} already has ${inTheWay.join(", ")}. Nothing was written: choose another folder.`);
  }
  files.set("package.json", `${JSON.stringify(packageJsonFor(folder, packageJsonIn(folder)), null, 2)}\n`);
  for (const [path, text] of files) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    if (!present.includes(path)) writeFileSync(join(folder, path), text);
  }
  const way = relative(".", folder);
  const steps = [...(way ? [`cd ${quoted(way)}`] : []), "npm install", "npm run dev"];
  print(
    [
      `Made a controller for ${kind}. Its lifecycle is in machine.ts. Next:`,
      "",
      ...steps.map((step) => `  ${step}`),
    ].join("\n"),
  );
}
