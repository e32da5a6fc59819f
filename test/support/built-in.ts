import { BUILT_IN } from "../../src/cli/built-in.ts";
import { compileOffline } from "../../src/cli/offline.ts";
import { findOperatorDefinition, type OperatorDefinition } from "../../src/runtime/operator.ts";

export async function operatorOf(name: string): Promise<OperatorDefinition> {
  const { default: exported } = await import(`../../machines/${name}/index.ts`);
  return findOperatorDefinition(exported) ?? { controllers: [exported].flat() };
}

/** Returns the controllers of every built-in operator, as they are with no flags given. */
export async function builtInControllers() {
  const modules = BUILT_IN.map(async (name) => ({ name, folder: "", builtIn: true, operator: await operatorOf(name) }));
  return compileOffline(await Promise.all(modules), {});
}
