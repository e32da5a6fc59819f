import type { Query } from "../../kube/client/client.ts";
import { explainError, hasStatus, ifMissing } from "../../kube/errors.ts";
import { sleep } from "../../kube/time.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName } from "../../resource/object.ts";
import type { MigrationContext } from "./context.ts";

/** At most this many objects are worked on at once, and such a batch starts at most once in each period. */
const BATCH = { size: 5, period: 50 } as const;
const ATTEMPTS_ON_CONFLICT = 5;

export interface WorkItem extends ObjectName {
  kind: Kind;
  uid: string;
}

/**
 * Names the objects in the process's namespaces that are wanted. The list is read to its end before any work begins,
 * since the API server forgets a list after some minutes.
 */
export async function listWork(
  { client, scope, signal }: MigrationContext,
  query: Pick<Query, "kind" | "selector">,
  isWanted: (object: KubeObject) => boolean,
): Promise<WorkItem[]> {
  const { kind } = query;
  const items: WorkItem[] = [];
  const { namespaced } = await client.locate(kind);
  for (const within of (namespaced ? scope.namespaces : undefined) ?? [undefined]) {
    let token: string | undefined;
    do {
      const page = await client.page({ ...query, namespace: within, metadataOnly: true }, token, signal);
      for (const { metadata } of page.items.filter(isWanted)) {
        items.push({ kind, name: metadata.name, namespace: metadata.namespace, uid: metadata.uid });
      }
      token = page.metadata.continue;
    } while (token);
  }
  return items;
}

/**
 * Does the work for each item, at a bounded rate. An object that is gone counts as done, and one that fails does not hold
 * up the others. Resolves to a sentence for each failure.
 */
export async function workThrough(
  { environment: { clock }, signal }: MigrationContext,
  items: readonly WorkItem[],
  work: (item: WorkItem) => Promise<unknown>,
): Promise<string[]> {
  const failures: string[] = [];
  const attempt = async (item: WorkItem, attemptsLeft: number): Promise<void> => {
    try {
      await work(item).catch(ifMissing);
    } catch (error) {
      if (hasStatus(error, 409) && attemptsLeft > 1) return attempt(item, attemptsLeft - 1);
      failures.push(`${item.kind.kind} ${keyOf(item)}: ${explainError(error)}`);
    }
  };
  for (let start = 0; start < items.length; start += BATCH.size) {
    const batch = items.slice(start, start + BATCH.size).map((item) => attempt(item, ATTEMPTS_ON_CONFLICT));
    await Promise.all([...batch, sleep(clock, BATCH.period, signal)]);
  }
  return failures;
}
