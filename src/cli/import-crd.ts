import { existsSync } from "node:fs";
import { Client } from "../kube/client/client.ts";
import { connect } from "../kube/transport/connect.ts";
import { realEnvironment } from "../kube/time.ts";
import { CRD } from "../resource/crd/crd.ts";
import { groupOf } from "../resource/object.ts";
import { type Imported, importedFrom } from "./import/crd.ts";
import { moduleOf } from "./import/module.ts";
import { readCrds } from "./import/read-crds.ts";
import { MANIFEST } from "./install.ts";
import { type ConnectionFlags, kindOf } from "./target.ts";

type Flags = ConnectionFlags & { apiVersion?: string };

export async function importCrd(source: string, flags: Flags): Promise<void> {
  const isPath = existsSync(source) || source.includes("/") || MANIFEST.test(source);
  process.stdout.write(moduleOf(isPath ? fromFiles(source, flags) : [await fromCluster(source, flags)]));
}

function fromFiles(path: string, { apiVersion }: Flags): Imported[] {
  const crds = readCrds(path);
  if (crds.length === 0) throw new Error(`${path} holds no ${CRD.kind}.`);
  return crds.map(({ object, origin }) => importedFrom(object, origin, apiVersion));
}

async function fromCluster(word: string, flags: Flags): Promise<Imported> {
  const client = new Client(await connect(flags), realEnvironment());
  const kind = await kindOf(word, client);
  const name = `${kind.location.plural}.${groupOf(kind)}`;
  const crd = groupOf(kind) && (await client.get(CRD, { name }));
  if (!crd) {
    throw new Error(
      `${kind.kind} has no CRD. Import it from "kubactor" if that exports it, or else write externalResource("${kind.apiVersion}", "${kind.kind}").`,
    );
  }
  return importedFrom(crd, name, flags.apiVersion);
}
