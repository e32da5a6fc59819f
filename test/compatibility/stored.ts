import { readFileSync } from "node:fs";
import { externalResource } from "kubactor";
import { type Simulation, simulate } from "kubactor/testing";
import { onTestFinished } from "vitest";
import { ROOT } from "../support/cli.ts";

/** Each folder here holds objects as a release stored them, one to a line. Add to them, and never change one. */
export const FOLDER = `${ROOT}compatibility/checkpoints`;

export const readStored = (file: string): any[] =>
  readFileSync(`${FOLDER}/${file}`, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

interface Server {
  create(kind: any, object: any): Promise<any>;
  writeStatus(kind: any, name: string, status: object): Promise<unknown>;
}

/**
 * Puts stored objects on a server, owners first. The server chooses new UIDs, so each mention of an old one is replaced.
 * Otherwise the runtime would take the objects for a restored backup.
 */
export async function putStored(objects: any[], server: Server) {
  const uids = new Map<string, string>();
  const renew = (value: object) => JSON.parse(JSON.stringify(value), (_, one) => replaceUids(one, uids));
  const kindOf = ({ apiVersion, kind }: any) => externalResource(apiVersion, kind);
  for (const { status: _status, metadata, ...content } of objects) {
    const { uid, resourceVersion: _version, managedFields: _fields, ...kept } = metadata;
    uids.set(uid, (await server.create(kindOf(content), renew({ ...content, metadata: kept }))).metadata.uid);
  }
  for (const object of objects.filter(({ status }) => status)) {
    await server.writeStatus(kindOf(object), object.metadata.name, renew(object.status));
  }
}

function replaceUids(value: unknown, uids: Map<string, string>) {
  if (typeof value !== "string" || uids.size === 0) return value;
  return value.replace(new RegExp([...uids.keys()].join("|"), "g"), (uid) => uids.get(uid)!);
}

/** Starts a simulation whose controllers find these objects when they start, a minute after the clock's beginning. */
export async function simulateStored(subject: Parameters<typeof simulate>[0], objects: any[]) {
  const cluster: Simulation = await simulate(subject);
  onTestFinished(() => cluster.stop());
  await cluster.advance(60_000);
  await cluster.crash(() =>
    putStored(objects, {
      create: (kind, object) => cluster.create(kind, object).then(() => cluster.get(kind, object.metadata)),
      writeStatus: (kind, name, status) => cluster.edit(kind, name, { status }),
    }),
  );
  return cluster;
}
