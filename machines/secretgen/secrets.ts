import { type Kube, type KubeObject, messageOf, Secret } from "kubactor";

/** A Secret's data, labels or annotations. */
export type SecretStrings = Record<string, string>;

/** What a resource wants its Secret to hold. Values are in base64. */
export interface SecretContent {
  type: string;
  data: SecretStrings;
  labels: SecretStrings;
  annotations: SecretStrings;
}

/** The watch on all Secrets, which every controller here shares. It caches only metadata, never other people's data. */
export const ALL_SECRETS = { resource: Secret, metadataOnly: true } as const;

/** Returns the owner reference of the object that controls the Secret, if any. */
export function findController({ metadata }: Secret): { kind: string; uid: string } | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller);
}

export function encodeBase64(text: string): string {
  return Buffer.from(text).toString("base64");
}

export function decodeBase64(value: string = ""): string {
  return Buffer.from(value, "base64").toString();
}

export function mapValues<A, B>(
  record: Record<string, A> = {},
  change: (value: A, key: string) => B,
): Record<string, B> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
}

/** Returns the merge patch that removes each key of `present` that `wanted` lacks. */
export function buildRemovalPatch(present: SecretStrings = {}, wanted: SecretStrings): Record<string, null> {
  return Object.fromEntries(Object.keys(present).flatMap((key) => (Object.hasOwn(wanted, key) ? [] : [[key, null]])));
}

/**
 * Drops the labels or annotations that must not be copied to another object: kubactor's own, and kubectl's record of
 * the last apply.
 */
export function pickCopyable(strings: SecretStrings = {}): SecretStrings {
  const isOwn = (key: string): boolean =>
    key.startsWith("kubactor.dev/") || key === "kubectl.kubernetes.io/last-applied-configuration";
  return Object.fromEntries(Object.entries(strings).filter(([key]) => !isOwn(key)));
}

/** Creates a rejection handler that rethrows with one of secretgen-controller's prefixes before the message. */
export function rethrowWithPrefix(prefix: string): (error: unknown) => never {
  return (error) => {
    throw new Error(`${prefix}: ${messageOf(error)}`);
  };
}

/** Makes the resource's Secret hold exactly this content. Throws if the Secret belongs to someone else. */
export async function replaceSecret(
  kube: Kube,
  name: string,
  { type, data, labels, annotations }: SecretContent,
): Promise<void> {
  const stored = await kube.apply(Secret, { metadata: { name, labels, annotations }, type, data }, { recreate: true });
  // An apply keeps the keys that others have added, including those that secretgen-controller wrote.
  const extra = {
    data: buildRemovalPatch(stored.data, data),
    labels: buildRemovalPatch(pickCopyable(stored.metadata.labels), labels),
    annotations: buildRemovalPatch(pickCopyable(stored.metadata.annotations), annotations),
  };
  if (Object.values(extra).every((keys) => Object.keys(keys).length === 0)) return;
  const { resourceVersion } = stored.metadata;
  await kube.patch(Secret, name, {
    data: extra.data,
    metadata: { resourceVersion, labels: extra.labels, annotations: extra.annotations },
  });
}

/**
 * Reads the data of Secrets whose metadata alone is cached. Each version is read once, however many resources use it.
 */
export class SecretReader {
  /** The key is the cached object. The cache replaces that at each change, which also drops the entry here. */
  readonly #read: WeakMap<KubeObject, Secret> = new WeakMap();

  /** Reads the whole Secret for an object from `dependents`. The result is shared, and must not be changed. */
  async read(kube: Kube, cached: KubeObject): Promise<Secret | undefined> {
    const { name, namespace } = cached.metadata;
    const secret = this.getIfRead(cached) ?? (await kube.get(Secret, name, namespace));
    if (secret) this.#read.set(cached, secret);
    return secret;
  }

  getIfRead(cached: KubeObject): Secret | undefined {
    return this.#read.get(cached);
  }
}
