import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import { type Controller, getCompiled } from "../../core/controller.ts";
import { writeFlags } from "../flags/operator.ts";
import type { LoadedModule } from "../load.ts";
import { PACKAGE, PACKAGE_ROOT } from "../package.ts";

/**
 * Returns what tells this code and its options from any other, for the controllers that have `recheck: "changed"`.
 * It is undefined if there is no such controller, or if the code is not known, so that every object is checked again.
 */
export function findBuildId(
  modules: readonly LoadedModule[],
  controllers: readonly Controller[],
  flags: { buildId?: string | undefined },
  log: Logger,
): string | undefined {
  if (!controllers.some((controller) => getCompiled(controller).options.recheck === "changed")) return undefined;
  // A user's module can import any file, so only whoever builds it knows when it has changed.
  if (!flags.buildId && !modules.every(({ builtIn }) => builtIn)) {
    log.info('A restart checks every object again, since recheck: "changed" needs --build-id or KUBACTOR_BUILD_ID.');
    return undefined;
  }
  const options = modules.map(({ operator }) => (operator.options ? writeFlags(operator.options, flags) : []));
  const hash = createHash("sha256").update(JSON.stringify([PACKAGE.version, flags.buildId, options]));
  if (!flags.buildId) for (const file of listBuiltInCode(modules)) hash.update(readFileSync(file));
  return hash.digest("base64url");
}

function listBuiltInCode(modules: readonly LoadedModule[]): string[] {
  const chunks = join(PACKAGE_ROOT, "dist/src/chunks");
  const shared = readdirSync(chunks).map((name) => join(chunks, name));
  return [...shared.sort(), ...modules.map(({ name }) => join(PACKAGE_ROOT, "dist/machines", name, "index.js"))];
}
