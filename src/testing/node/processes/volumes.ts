import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { PersistentVolumeClaim, type Pod } from "../../../resource/built-in.ts";
import type { ListObjects } from "../sync.ts";
import type { References } from "./references.ts";

type Volume = NonNullable<NonNullable<Pod["spec"]>["volumes"]>[number];
type Projection = NonNullable<Volume["configMap"]>;

/** Keeps the folders of volumes: a claim's for as long as its UID exists, and any other for as long as its Pod does. */
export class VolumeStore {
  readonly #root: string;
  readonly #list: ListObjects;
  /** The UIDs of the Pods and claims that have a folder. */
  readonly #uids: Set<string> = new Set();

  constructor(root: string, list: ListObjects) {
    this.#root = root;
    this.#list = list;
  }

  /** Makes the Pod's folders, and returns them by the names of their volumes. It throws if a source is missing. */
  async prepare(pod: Pod, references: References, isRestart: boolean): Promise<Record<string, string>> {
    const folders: Record<string, string> = {};
    for (const volume of pod.spec?.volumes ?? []) {
      const claimName = volume.persistentVolumeClaim?.claimName;
      const { uid } = (claimName ? this.#findClaim(pod, claimName, isRestart) : pod).metadata;
      const folder = join(this.#root, uid, claimName ? "" : volume.name);
      this.#uids.add(uid);
      await mkdir(folder, { recursive: true });
      await writeFiles(folder, volume, references);
      folders[volume.name] = folder;
    }
    const mounts = (pod.spec?.containers ?? []).flatMap(({ volumeMounts = [] }) => volumeMounts);
    for (const { name, subPath } of mounts) {
      const path = subPath && folders[name] && join(folders[name], subPath);
      if (path && !existsSync(path)) await mkdir(path, { recursive: true });
    }
    return folders;
  }

  /** Removes the folders of claims that are gone, and of Pods other than these. */
  prune(podUids: Iterable<string>): void {
    const kept = new Set([...podUids, ...this.#list(PersistentVolumeClaim).map(({ metadata }) => metadata.uid)]);
    for (const uid of this.#uids) {
      if (kept.has(uid)) continue;
      this.#uids.delete(uid);
      // What cannot be removed now goes with the control plane's folder.
      rm(join(this.#root, uid), { recursive: true, force: true }).catch(() => {});
    }
  }

  #findClaim(pod: Pod, name: string, isRestart: boolean): PersistentVolumeClaim {
    const claim = this.#list(PersistentVolumeClaim).find(
      ({ metadata }) => metadata.name === name && metadata.namespace === pod.metadata.namespace,
    );
    if (!claim) throw new Error(`The PersistentVolumeClaim ${name} does not exist.`);
    if (claim.metadata.deletionTimestamp && !isRestart) {
      throw new Error(`The PersistentVolumeClaim ${name} is being deleted.`);
    }
    return claim;
  }
}

async function writeFiles(folder: string, volume: Volume, references: References): Promise<void> {
  const write = async (source: "Secret" | "ConfigMap", projection: Projection | undefined): Promise<void> => {
    if (!projection) return;
    const keys = [...(await references.readAll(source, projection)).keys()];
    const items: Projection["items"] = projection.items ?? keys.map((key) => ({ key, path: key }));
    for (const { key, path, mode = projection.defaultMode ?? volume.projected?.defaultMode } of items) {
      const content = await references.read(source, { ...projection, key });
      if (!content) continue;
      const file = join(folder, path);
      await mkdir(dirname(file), { recursive: true });
      // The file of an earlier start may be read-only.
      await rm(file, { force: true });
      await writeFile(file, content, { mode });
    }
  };
  await write("Secret", volume.secret && { ...volume.secret, name: volume.secret.secretName });
  await write("ConfigMap", volume.configMap);
  for (const { secret, configMap } of volume.projected?.sources ?? []) {
    await write("Secret", secret);
    await write("ConfigMap", configMap);
  }
}
