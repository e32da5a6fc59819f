import type { Secret } from "kubactor";
import { stringifyGoJson, isObject } from "../go-json.ts";
import { decodeBase64 } from "../secrets.ts";
import { getListedNamespaces } from "../sharing/offers.ts";
import type { SecretExport } from "../sharing/resources.ts";

export const DOCKER_TYPE = "kubernetes.io/dockerconfigjson";
export const DOCKER_KEY = ".dockerconfigjson";
const WEIGHT = "secretgen.carvel.dev/weight";
/** Kubernetes allows a Secret 1 MiB. */
const MOST_BYTES = 1_000_000;
const LEADING = ["username", "password", "auth"];

export interface MergedDockerConfig {
  config: string;
  /** The Secrets that were merged, as sorted `namespace/name`. */
  used: string[];
  malformed: string[];
}

/**
 * Merges the registry logins of exported docker configs for one namespace. A config that cannot be parsed, or does not
 * fit, is left out.
 */
export function mergeDockerConfigs(
  namespace: string,
  sources: readonly { secretExport: SecretExport; secret: Secret }[],
): MergedDockerConfig {
  const ranked = sources.map(({ secretExport, secret }) => ({
    name: `${secret.metadata.namespace}/${secret.metadata.name}`,
    weight: Number(secretExport.metadata.annotations?.[WEIGHT]) || 0,
    local: Number(secret.metadata.namespace === namespace),
    listed: Number(getListedNamespaces(secretExport).has(namespace)),
    registries: readRegistries(secret),
  }));
  // The smallest configs are taken first, so that a huge one does not crowd out the others.
  const sized = ranked.map((source) => ({
    source,
    bytes: Buffer.byteLength(stringifyGoJson(source.registries ?? [])),
  }));
  let bytesLeft = MOST_BYTES;
  for (const { source, bytes } of sized.sort((a, b) => a.bytes - b.bytes)) {
    if ((bytesLeft -= bytes) < 0) source.registries = undefined;
  }
  // The source with the highest precedence comes last, so that its logins overwrite the others'.
  ranked.sort((a, b) => a.weight - b.weight || a.local - b.local || a.listed - b.listed || (a.name < b.name ? -1 : 1));
  const listNames = (isUsed: boolean): string[] =>
    ranked.flatMap(({ name, registries }) => ((registries !== undefined) === isUsed ? name : [])).sort();
  const auths = Object.fromEntries(ranked.flatMap(({ registries = [] }) => registries));
  return { config: stringifyGoJson({ auths }), used: listNames(true), malformed: listNames(false) };
}

/**
 * Reads the logins of a docker config, or returns undefined if it is malformed. Each login begins with the three fields
 * that secretgen-controller writes, in the same order, and keeps any other text fields.
 */
function readRegistries({ data }: Secret): [string, Map<string, unknown>][] | undefined {
  try {
    const config: unknown = JSON.parse(decodeBase64(data?.[DOCKER_KEY]));
    const auths = isObject(config) ? (config.auths ?? {}) : undefined;
    if (!isObject(auths)) return undefined;
    return Object.entries(auths).map(([registry, login]) => {
      if (!isObject(login) || !LEADING.every((key) => typeof (login[key] ?? "") === "string")) throw new TypeError();
      const others = Object.entries(login).filter(
        ([key, value]) => !LEADING.includes(key) && typeof value === "string",
      );
      return [registry, new Map([...LEADING.map((key): [string, unknown] => [key, login[key] ?? ""]), ...others])];
    });
  } catch {
    return undefined;
  }
}
