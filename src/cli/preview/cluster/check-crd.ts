import type { Client } from "../../../kube/client/client.ts";
import { findMissingRight, hasStatus, isRefusal } from "../../../kube/errors.ts";
import { CRD } from "../../../resource/crd/crd.ts";
import type { Report } from "../report/report.ts";
import type { CrdContent } from "./crd-schema.ts";
import { type KindSource, versionOf } from "./kind-source.ts";
import type { ListedListener } from "./snapshot-client.ts";

/** Reports what applying the release's CRD would do to the kind as a whole. */
export async function checkCrd(client: Client, source: KindSource, report: Report): Promise<void> {
  const { kind, served, installed, next } = source;
  if (!next) return;
  const about = { kind: kind.kind };
  const listServed = (crd: CrdContent): string[] => crd.spec.versions.flatMap((one) => (one.served ? one.name : []));
  if (!served) report.add({ group: "schema", message: "Its CRD is not installed yet, so it has no objects." }, about);
  for (const version of installed ? listServed(installed) : []) {
    if (listServed(next).includes(version)) continue;
    report.add({ group: "schema", message: `${version} would no longer be served, so its clients would fail.` }, about);
  }
  const version = versionOf(kind);
  const hadVersion = installed
    ? installed.spec.versions.some(({ name }) => name === version)
    : served?.apiVersion === kind.apiVersion;
  if (served && !hadVersion) {
    const message = `Its objects would be stored in ${version}, which the deployed release cannot convert. To go back, you need a release that has ${version} in \`previous\`.`;
    report.add({ group: "no-rollback", message }, about);
  }
  if (served && !installed) return;
  for (const fault of await findCrdFaults(client, next, installed, report)) {
    report.add({ group: "refused", message: fault }, about);
  }
}

/** Returns a listener that reports what the release's CRD would prune or refuse of each stored object. */
export function checkStoredObjects(report: Report): ListedListener {
  const seen = new Set<string>();
  return ({ schema }, { object, pruned }) => {
    if (!schema || seen.has(object.metadata.uid)) return;
    seen.add(object.metadata.uid);
    for (const field of pruned) {
      // The controller writes its status anew, and has its state in the checkpoint.
      const isDerived = field.startsWith("status.") && field !== "status.mailbox";
      report.add({ group: isDerived ? "schema" : "lost", message: `The new CRD would prune ${field}.` }, object);
    }
    const { refused, tolerated } = schema.findStoredFaults(object);
    for (const fault of refused) {
      const message = `Every write, also of status, until the spec meets a rule of the new CRD: ${fault}.`;
      report.add({ group: "refused", message }, object);
    }
    for (const fault of tolerated) {
      const message = `The new CRD would accept this value only while it stays as it is, and not from a backup: ${fault}.`;
      report.add({ group: "schema", message }, object);
    }
  };
}

/** Asks the API server, in a dry run. If the caller may not, this checks what the two CRDs show by themselves. */
async function findCrdFaults(
  client: Client,
  next: CrdContent,
  installed: CrdContent | undefined,
  report: Report,
): Promise<string[]> {
  const { name } = next.metadata;
  const annotations = { ...installed?.metadata.annotations, ...next.metadata.annotations };
  const body = { ...next, metadata: { ...installed?.metadata, name, annotations } };
  try {
    await client.request(CRD, { name }, { method: installed ? "PUT" : "POST", query: { dryRun: "All" }, body });
    return [];
  } catch (error) {
    if (isRefusal(error)) return [error.message];
    if (!findMissingRight(error) && !hasStatus(error, 409)) throw error;
    const cause = hasStatus(error, 409)
      ? "It has changed meanwhile"
      : `You may not ${installed ? "update" : "create"} it`;
    report.add({ group: "not-checked", message: `The CRD ${name} was not tried in a dry run. ${cause}.` });
    return installed ? compareCrds(next, installed) : [];
  }
}

function compareCrds({ spec }: CrdContent, installed: CrdContent): string[] {
  const dropped = installed.status?.storedVersions?.filter(
    (stored) => !spec.versions.some(({ name }) => name === stored),
  );
  return [
    ...(dropped ?? []).map((version) => `The new CRD lacks ${version}, which is still in status.storedVersions.`),
    ...(spec.scope === installed.spec.scope ? [] : ["The new CRD has another scope, which cannot change."]),
  ];
}
