import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { ROOT } from "./cli.ts";

export const blocksOf = (page: string, language = "ts") =>
  [...readFileSync(ROOT + page, "utf8").matchAll(new RegExp(`\`\`\`${language}\\n([^]*?)\`\`\``, "g"))].map(
    ([, text]) => text as string,
  );

/** Creates a folder with these files. It is inside the package, so that `kubactor` resolves through its own exports. */
export function projectWith(files: Record<string, string>) {
  const folder = mkdtempSync(`${ROOT}dist/project-`);
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(`${folder}/${name}`, text);
  return folder;
}

/** Compiles a folder with the settings of a new project, and returns the compiler's output. */
export async function compile(folder: string, options: object = {}): Promise<string> {
  const { compilerOptions } = JSON.parse(readFileSync(`${ROOT}template/tsconfig.json`, "utf8"));
  writeFileSync(`${folder}/tsconfig.json`, JSON.stringify({ compilerOptions: { ...compilerOptions, ...options } }));
  const { stdout, stderr } = await promisify(execFile)(`${ROOT}node_modules/.bin/tsc`, { cwd: folder }).catch(
    (error) => error,
  );
  return stdout + stderr;
}
