import { readdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { DevContext, DevSetUp } from "kubactor";
import { parseAllDocuments } from "yaml";
import { isRecord } from "./objects.ts";
import type { Options } from "./options.ts";
import { watchesFileOf } from "./project.ts";
import { requireAnsible } from "./run/environment.ts";

type Manifests = NonNullable<DevSetUp["examples"]>;

/** Offers the CRDs and samples of a project that is laid out as operator-sdk makes it: the user's, or the bundled one. */
export async function dev({ options }: DevContext<Options>): Promise<DevSetUp> {
  requireAnsible(process.env);
  const file = watchesFileOf(options, true);
  const config = join(dirname(file), "config");
  return {
    flags: [`--watches-file=${file}`],
    crds: await manifestsIn(join(config, "crd/bases")),
    examples: await manifestsIn(join(config, "samples")),
  };
}

async function manifestsIn(folder: string): Promise<Manifests> {
  const names = (await readdir(folder).catch(() => [])).filter((name) => /(?<!^kustomization)\.ya?ml$/.test(name));
  const read = async (file: string): Promise<Manifests> =>
    parseAllDocuments(await readFile(file, "utf8"), { version: "1.1" }).flatMap((document) => {
      if (document.errors[0]) {
        throw new Error(`${file} is not valid YAML: ${document.errors[0].message.split(":\n")[0]}.`);
      }
      const manifest: unknown = document.toJS();
      return isRecord(manifest) && isRecord(manifest.metadata) ? [manifest as Manifests[number]] : [];
    });
  return (await Promise.all(names.sort().map((name) => read(join(folder, name))))).flat();
}
