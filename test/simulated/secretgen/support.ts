import { Namespace, Secret } from "kubactor";
import { type Cluster, simulate } from "kubactor/testing";
import { expect } from "vitest";
import secretgen from "../../../machines/secretgen/index.ts";

export const DAY = 86_400_000;

export const play = async (scenario: (cluster: Cluster) => Promise<unknown>) =>
  (await simulate(secretgen, { patience: 60_000 })).play(scenario);

/** `shop/db` as a name in a namespace, and `db` as one in the default namespace. */
export function at(path: string) {
  const [name, namespace = "default"] = path.split("/").toReversed();
  return { name: name!, namespace };
}

export const add = (cluster: Cluster, kind: any, path: string, content: any = {}) =>
  cluster.create(kind, { ...content, metadata: { ...at(path), ...content.metadata } });

/** Expects the webhook to refuse a write, and then makes it while the controllers are down and the webhook is skipped. */
export async function refuseThenStore(cluster: Cluster, write: () => Promise<unknown>, refusal: string | RegExp) {
  await expect(write()).rejects.toThrow(refusal);
  await cluster.restart(write);
}

export async function addNamespaces(cluster: Cluster, namespaces: Record<string, object>) {
  for (const [name, metadata] of Object.entries(namespaces)) {
    await cluster.create(Namespace, { metadata: { name, ...metadata } });
  }
}

export async function dataOf(cluster: Cluster, path: string) {
  const data = (await cluster.get(Secret, at(path)))?.data;
  const decoded = Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]);
  return data && (Object.fromEntries(decoded) as Record<string, string>);
}

/** The message of the one condition, or its type if it has none. */
export async function outcomeOf(cluster: Cluster, kind: any, path: string) {
  const { conditions } = ((await cluster.get(kind, at(path))) as any).status;
  return conditions.map(({ type, message }: any) => message ?? type).join(" and ");
}

export const SUCCEEDED = "ReconcileSucceeded";

/** The writes that the controller makes while `action` runs. */
export async function writesDuring(cluster: Cluster, action: () => Promise<unknown>) {
  const lines = await linesDuring(cluster, action);
  return lines.flatMap((line) => / {3}(?:write|create|apply|replace|patch|delete) (.*)/.exec(line)?.[1] ?? []);
}

export async function linesDuring(cluster: Cluster, action: () => Promise<unknown>) {
  const before = cluster.trace().split("\n").length;
  await action();
  return cluster.trace().split("\n").slice(before);
}
