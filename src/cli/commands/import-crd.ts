import { existsSync } from "node:fs";
import { Client } from "../../kube/client/client.ts";
import { connect } from "../../kube/transport/connect.ts";
import { realEnvironment } from "../../kube/time.ts";
import { CRD } from "../../resource/crd/crd.ts";
import { groupOf } from "../../resource/object.ts";
import { type ImportedKind, parseCrd } from "../import/crd.ts";
import { renderModule } from "../import/module.ts";
import { readCrds } from "../import/read-crds.ts";
import { MANIFEST } from "../manifest-files.ts";
import { type ConnectionFlags, findKind } from "../target.ts";

type ImportCrdFlags = ConnectionFlags & { apiVersion?: string };

/**
 * `kubactor import-crd`: prints a TypeScript module for the CRDs in a file or folder, or for one kind in the cluster.
 */
export async function importCrd(source: string, flags: ImportCrdFlags): Promise<void> {
  const isPath = existsSync(source) || source.includes("/") || MANIFEST.test(source);
  process.stdout.write(
    renderModule(isPath ? importFromFiles(source, flags) : [await importFromCluster(source, flags)]),
  );
}

function importFromFiles(path: string, { apiVersion }: ImportCrdFlags): ImportedKind[] {
  const crds = readCrds(path);
  if (crds.length === 0) throw new Error(`${path} holds no ${CRD.kind}.`);
  return crds.map(({ object, origin }) => parseCrd(object, origin, apiVersion));
}

async function importFromCluster(word: string, flags: ImportCrdFlags): Promise<ImportedKind> {
  const client = new Client(await connect(flags), realEnvironment());
  const kind = await findKind(word, client);
  const name = `${kind.location.plural}.${groupOf(kind)}`;
  const crd = groupOf(kind) && (await client.get(CRD, { name }));
  if (!crd) {
    throw new Error(
      `${kind.kind} has no CRD. Import it from "kubactor" if that exports it, or else write externalResource("${kind.apiVersion}", "${kind.kind}").`,
    );
  }
  return parseCrd(crd, name, flags.apiVersion);
}
