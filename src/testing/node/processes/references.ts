import type { Client } from "../../../kube/client/client.ts";
import { ConfigMap, type Pod, Secret } from "../../../resource/built-in.ts";

export type Container = NonNullable<Pod["spec"]>["containers"][number];
type Source = "Secret" | "ConfigMap";

/** Reads the Secrets and ConfigMaps that a Pod refers to. What is missing throws, unless the reference is optional. */
export class References {
  readonly #client: Client;
  readonly #namespace: string | undefined;

  constructor(client: Client, { metadata }: Pod) {
    this.#client = client;
    this.#namespace = metadata.namespace;
  }

  async readAll(
    source: Source,
    { name = "", optional }: { name?: string; optional?: boolean },
  ): Promise<Map<string, Buffer>> {
    const kind = source === "Secret" ? Secret : ConfigMap;
    const object = await this.#client.get<ConfigMap>(kind, { name, namespace: this.#namespace });
    if (!object && !optional) throw new Error(`The ${source} ${name} does not exist.`);
    const decode = (data: Record<string, string> | undefined, encoding: BufferEncoding): [string, Buffer][] =>
      Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, encoding)]);
    return new Map([
      ...decode(object?.data, source === "Secret" ? "base64" : "utf8"),
      ...decode(object?.binaryData, "base64"),
    ]);
  }

  async read(
    source: Source,
    reference: { name?: string; key: string; optional?: boolean },
  ): Promise<Buffer | undefined> {
    const { name, key, optional } = reference;
    const value = (await this.readAll(source, reference)).get(key);
    if (!value && !optional) throw new Error(`The ${source} ${name} has no key ${key}.`);
    return value;
  }
}

/** Reads a field of the downward API, such as `status.podIP` or `metadata.labels['app']`. */
export function readField(pod: Pod, fieldPath: string): string {
  const [, map, key = ""] = /^metadata\.(labels|annotations)\['(.*)'\]$/.exec(fieldPath) ?? [];
  if (map) return pod.metadata[map as "labels" | "annotations"]?.[key] ?? "";
  const { name, namespace, uid } = pod.metadata;
  const fields: Record<string, string | undefined> = {
    "metadata.name": name,
    "metadata.namespace": namespace,
    "metadata.uid": uid,
    "spec.nodeName": pod.spec?.nodeName,
    "spec.serviceAccountName": pod.spec?.serviceAccountName ?? "default",
    "status.podIP": pod.status?.podIP,
    "status.podIPs": pod.status?.podIP,
    "status.hostIP": "127.0.0.1",
    "status.hostIPs": "127.0.0.1",
  };
  return fields[fieldPath] ?? "";
}
