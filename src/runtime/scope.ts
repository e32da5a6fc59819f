import { hash } from "node:crypto";
import { findControllerRef } from "../kube/apply/ownership.ts";
import type { KubeObject, LabelSelector } from "../resource/object.ts";

/** One of `count` processes that divide the objects between them. `index` counts from 0. */
export interface Shard {
  index: number;
  count: number;
}

/** The part of the cluster that a process serves. An object that leaves it is no longer served, and is not cleaned up. */
export interface Scope {
  /** All namespaces if absent. They also limit children, and watches that name no namespace of their own. */
  namespaces?: readonly string[] | undefined;
  /** It applies to the controllers' own kinds, not to dependents. */
  selector?: LabelSelector | undefined;
  shard?: Shard | undefined;
}

/** Shards of different releases run side by side during an upgrade, so this must never change. */
export function findShard(uid: string, count: number): number {
  return hash("sha256", uid, "buffer").readUInt32BE() % count;
}

/** The filters for a shard's resources and children. A child with no owner reference is cached by every shard. */
export function createShardFilters(
  shard: Shard | undefined,
): Partial<Record<"resource" | "child", (object: KubeObject) => boolean>> {
  if (!shard || shard.count === 1) return {};
  const isOurs = (uid: string | undefined): boolean => uid === undefined || findShard(uid, shard.count) === shard.index;
  return { resource: ({ metadata }) => isOurs(metadata.uid), child: (child) => isOurs(findControllerRef(child)?.uid) };
}
