import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "../../kube/client/client.ts";
import { PersistentVolumeClaim, Pod } from "../../resource/built-in.ts";
import type { KubeObject } from "../../resource/object.ts";
import { findNotReadyReason } from "../../resource/readiness.ts";
import type { ControllerProcess } from "../harness/controller-process.ts";
import { WORKLOAD_KINDS } from "./controllers/workloads.ts";
import { ANNOTATION } from "./pod-state.ts";

const POLL = 25;
/** For how many milliseconds after the last creation, edit or deletion a workload is still expected to come up. */
const LIMIT = 5000;
/** The same for a workload that has no status yet, since the controller manager may still be starting. */
const FIRST_STATUS_LIMIT = 30_000;

type BusyCheck = (process: ControllerProcess) => Promise<boolean>;

/**
 * Extends a server's `isBusy` to workloads that are still coming up or going. They do so in real time, and without this
 * a test's clock would run past every timeout meanwhile.
 */
export function alsoWaitForWorkloads(isBusy: BusyCheck, client: Client, namespace: string | undefined): BusyCheck {
  const areWorkloadsBusy = createWorkloadCheck(client, namespace);
  return async (process) => {
    const { traffic } = process.connection;
    // The controllers may make a workload after the first check, and then there has been traffic.
    return (await areWorkloadsBusy()) || (await isBusy(process)) || process.connection.traffic !== traffic;
  };
}

function createWorkloadCheck(client: Client, namespace: string | undefined): () => Promise<boolean> {
  let last = { specs: "", at: 0 };
  return async () => {
    const kinds = [...WORKLOAD_KINDS, Pod, PersistentVolumeClaim];
    const objects = (await Promise.all(kinds.map((kind) => client.list({ kind, namespace })))).flat();
    const specs = JSON.stringify(
      objects.map(({ metadata }) => [metadata.uid, metadata.generation, metadata.annotations?.[ANNOTATION]]),
    );
    if (specs !== last.specs) last = { specs, at: performance.now() };
    const limit = objects.some(lacksStatus) ? FIRST_STATUS_LIMIT : LIMIT;
    if (!objects.some(isChanging) || performance.now() - last.at > limit) return false;
    await delay(POLL);
    return true;
  };
}

function lacksStatus({ status }: KubeObject & { status?: object }): boolean {
  return Object.values(status ?? {}).every((value) => value === 0);
}

function isChanging(object: KubeObject): boolean {
  const { deletionTimestamp, annotations } = object.metadata;
  const reason = findNotReadyReason(object);
  return deletionTimestamp !== undefined || (reason ? !reason.failed : annotations?.[ANNOTATION] !== undefined);
}
