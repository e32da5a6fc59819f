import type { Client } from "../../../kube/client/client.ts";
import { hasStatus } from "../../../kube/errors.ts";
import { convertObject } from "../../../resource/conversion/convert.ts";
import { CRD, formatCrdName } from "../../../resource/crd/crd.ts";
import { groupOf, type Kind, type KubeObject } from "../../../resource/object.ts";
import type { AnyResource } from "../../../resource/resource.ts";
import type { Report } from "../report/report.ts";
import { type CrdContent, CrdSchema } from "./crd-schema.ts";

/** How to read the objects of a controller's kind from the cluster as it is, and see them as the release would. */
export interface KindSource {
  kind: AnyResource;
  /** The version in which the cluster serves it now. Absent if it serves none. */
  served: Required<Pick<Kind, "apiVersion" | "kind" | "location">> | undefined;
  /** Absent if the kind is built in, or its CRD is not installed or may not be read. */
  installed: CrdContent | undefined;
  /** The CRD that the release brings. Absent if the kind is defined elsewhere. */
  next: CrdContent | undefined;
  /** That of `next`, or else of `installed`. */
  schema: CrdSchema | undefined;
}

export async function findKindSource(
  client: Client,
  kind: AnyResource,
  next: CrdContent | undefined,
  report: Report,
): Promise<KindSource> {
  const describe = (version: string): Promise<KindSource["served"]> =>
    client.discovery
      .describe({ apiVersion: kind.apiVersion.replace(/[^/]*$/, version), kind: kind.kind })
      .catch((error: unknown) => (hasStatus(error, 404) ? undefined : Promise.reject(error)));
  const versions = next?.spec.versions.map(({ name }) => name) ?? [versionOf(kind)];
  const known = (await Promise.all(versions.map(describe))).filter((found) => found !== undefined);
  const [any] = known.length > 0 || !next ? known : await client.discovery.search(next.metadata.name);
  const installed = any && !kind.builtIn ? await readCrd(client, any, report) : undefined;
  // Objects that are read in the version in which they are stored are converted by this code, and not by the deployed one.
  const storage = installed?.spec.versions.find((version) => version.storage)?.name;
  const served = known.find((found) => versionOf(found) === storage) ?? any;
  const crd = next ?? installed;
  const onUnchecked = (expression: string, why: string): void =>
    report.add(
      { group: "not-checked", message: `The CEL expression \`${expression}\` cannot be evaluated here: ${why}.` },
      { kind: kind.kind },
    );
  return { kind, served, installed, next, schema: crd && new CrdSchema(crd, onUnchecked) };
}

/** Whether the release has the version of this object or kind. */
export function hasVersion({ kind, next }: KindSource, { apiVersion }: Pick<Kind, "apiVersion">): boolean {
  return (
    apiVersion === kind.apiVersion ||
    next?.spec.versions.some(({ name }) => name === versionOf({ apiVersion })) === true
  );
}

/** Returns an object as the API server would serve it once the release is deployed, and the fields that it would lose. */
export function toReleaseForm(
  { kind, next, schema }: KindSource,
  stored: KubeObject,
): { object: KubeObject; pruned: string[] } {
  if (!next || !schema || !kind.definition) return { object: stored, pruned: [] };
  const { object, pruned } = schema.prune(stored);
  return { object: convertObject(kind.definition, object, kind.definition.version), pruned };
}

export function isNamespaced({ kind, served }: KindSource): boolean {
  return (kind.location ?? served?.location)?.namespaced ?? true;
}

export function versionOf({ apiVersion }: Pick<Kind, "apiVersion">): string {
  return apiVersion.slice(apiVersion.indexOf("/") + 1);
}

async function readCrd(client: Client, kind: Kind, report: Report): Promise<CrdContent | undefined> {
  if (!groupOf(kind).includes(".")) return undefined;
  const name = formatCrdName(kind);
  try {
    return await client.get<CrdContent>(CRD, { name });
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    const message = `You may not get the CRD ${name}, so nothing was compared with the deployed CRD and its chart.`;
    report.add({ group: "not-checked", message });
    return undefined;
  }
}
