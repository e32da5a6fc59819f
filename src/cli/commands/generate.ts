import { Client } from "../../kube/client/client.ts";
import { connect } from "../../kube/transport/connect.ts";
import { realEnvironment } from "../../kube/time.ts";
import type { ListOptions } from "../../resource/kube.ts";
import type { Kind, KubeObject } from "../../resource/object.ts";
import type { GeneratorContext } from "../../runtime/generator.ts";
import { formatJson, formatYaml } from "../format-objects.ts";
import type { LoadedModule } from "../load.ts";
import { readFlags } from "../flags/operator.ts";
import type { ConnectionFlags } from "../target.ts";

/** `kubactor generate`: prints the objects that an operator's generator makes from what is in the cluster. */
export async function generate(
  [module]: readonly LoadedModule[],
  flags: ConnectionFlags & { output: string },
): Promise<void> {
  const generator = module?.operator.generator;
  if (!generator) throw new Error(`${module?.name} has no generator, so there is nothing to print.`);
  const options = readFlags(generator.options, flags);
  const connection = await connect(flags);
  const client = new Client(connection, realEnvironment());
  const own = flags.namespace ?? connection.namespace;
  const kube: GeneratorContext<unknown>["kube"] = {
    get: (kind, name, namespace = own) => client.get(kind, { name, namespace }),
    list: <T extends KubeObject>(kind: Kind<T>, { namespace = own, selector }: ListOptions = {}) =>
      client.list({ kind, selector, namespace: namespace === "*" ? undefined : namespace }) as Promise<T[]>,
  };
  const objects = await generator.generate({ options, namespace: own, kube });
  process.stdout.write(flags.output === "json" ? formatJson(objects) : formatYaml(objects));
}
