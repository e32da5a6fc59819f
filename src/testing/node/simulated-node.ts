import type { Observable } from "rxjs";
import { Client } from "../../kube/client/client.ts";
import type { Environment } from "../../kube/time.ts";
import { PersistentVolumeClaim, Pod } from "../../resource/built-in.ts";
import { messageOf } from "../../resource/errors.ts";
import type { Kind, KubeObject } from "../../resource/object.ts";
import type { MemoryServer } from "../memory-server/server.ts";
import { syncClaims } from "./claims.ts";
import { syncWorkloads, WORKLOAD_KINDS } from "./controllers/workloads.ts";
import type { PodState } from "./pod-state.ts";
import { syncPods } from "./pods.ts";
import type { Sync } from "./sync.ts";
import { SyncLoop } from "./sync-loop.ts";

const KINDS: ReadonlySet<string> = new Set([...WORKLOAD_KINDS, Pod, PersistentVolumeClaim].map(({ kind }) => kind));

/** Decides what Pods do, in place of the node's own rule that they come up at once. */
export interface PodSource {
  /** Emits when it would decide otherwise than before. */
  readonly changes: Observable<void>;
  findState(sync: Sync, pod: Pod): PodState;
}

/**
 * Brings up the workloads of an in-memory server. It works in microtasks and on the given clock, so it has settled
 * whenever the controllers have.
 */
export function startSimulatedNode(
  server: MemoryServer,
  environment: Environment,
  note: (line: string) => void,
  pods?: PodSource,
): void {
  const { wake } = new SyncLoop({
    client: new Client(server.connect(), environment),
    environment,
    list: <T extends KubeObject>(kind: Kind<T>) => server.objects(kind) as T[],
    plan(sync) {
      syncClaims(sync);
      syncPods(sync, { inspect: pods && ((pod) => ({ state: pods.findState(sync, pod) })) });
      syncWorkloads(sync);
    },
    onError: (error) => note(`a write of the local node fails: ${messageOf(error)}`),
  });
  server.changes.subscribe(({ object }) => KINDS.has(object.kind) && wake());
  server.restores.subscribe(wake);
  pods?.changes.subscribe(wake);
}
