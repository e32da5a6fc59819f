import {
  type Blob,
  configSchema,
  type Descriptor,
  type ImageConfig,
  indexSchema,
  LAYER_TYPE,
  manifestSchema,
  parseDocument,
  parseJson,
  type Platform,
  readDocument,
  verifyBlob,
} from "./oci.ts";
import type { Reference } from "./reference.ts";

/** Where a base is read from. */
export interface ImageSource {
  /** Its name, if it is in a registry. */
  origin?: Reference;
  /** Reads the index or manifest from which the rest is found. */
  readRoot(): Promise<Buffer>;
  readManifest(descriptor: Descriptor): Promise<Buffer>;
  openBlob(descriptor: Descriptor): AsyncIterable<Buffer>;
}

/** A base for one platform. Its layers have not been read. */
export interface Base {
  manifest: Buffer;
  config: ImageConfig;
  layers: Blob[];
}

const DEFAULT_PLATFORMS = ["linux/amd64", "linux/arm64"];
const DOCKER_LAYER_TYPES = new Map([
  ["application/vnd.docker.image.rootfs.diff.tar.gzip", LAYER_TYPE],
  ["application/vnd.docker.image.rootfs.diff.tar", LAYER_TYPE.replace("+gzip", "")],
]);
const MAX_MANIFESTS = 32;

/**
 * Reads the base for each of `platforms`. Without them, it reads those of the default platforms that the base has, or
 * else the only one that it has.
 */
export async function readBases(source: ImageSource, platforms: readonly string[] | undefined): Promise<Base[]> {
  const wanted = platforms ?? DEFAULT_PLATFORMS;
  const found: Base[] = [];
  const others = new Set<string>();
  const pending = [() => source.readRoot()];
  for (const read of pending) {
    if (pending.length > MAX_MANIFESTS) throw new Error(`The base has more than ${MAX_MANIFESTS} manifests to read.`);
    const content = await read();
    if (!isIndex(content)) {
      found.push(await readBase(source, content));
      continue;
    }
    const { manifests } = parseDocument(indexSchema, content, "index");
    // Docker lists the attestations of an image under the platform unknown/unknown.
    const images = manifests.filter(({ platform }) => platform?.os !== "unknown");
    for (const descriptor of new Map(images.map((image) => [image.digest, image])).values()) {
      const { platform } = descriptor;
      if (platform && images.length > 1 && !wanted.some((name) => isPlatform(platform, name))) {
        others.add(formatPlatform(platform));
      } else pending.push(() => source.readManifest(descriptor));
    }
  }

  const available = [...new Set([...found.map(({ config }) => formatPlatform(config)), ...others])].join(", ");
  const lacking = (name: string): Error =>
    new Error(`The base has no image for ${name}. It has: ${available || "none"}. Choose with --platform.`);
  if (!platforms && found.length === 1 && found[0]?.config.os === "linux") return found;
  const chosen = wanted.flatMap((name) => {
    const matching = found.filter(({ config }) => isPlatform(config, name));
    if (platforms && matching.length === 0) throw lacking(name);
    if (new Set(matching.map(({ config }) => formatPlatform(config))).size < matching.length) {
      throw new Error(`The base holds several images for ${name}. Give one that holds a single image.`);
    }
    return matching.slice(0, 1);
  });
  if (chosen.length === 0) throw lacking(wanted.join(" or "));
  return [...new Set(chosen)];
}

function isIndex(content: Buffer): boolean {
  return Object.hasOwn(parseJson(content) ?? {}, "manifests");
}

async function readBase(source: ImageSource, manifest: Buffer): Promise<Base> {
  const { config, layers } = parseDocument(manifestSchema, manifest, "manifest");
  const open = (descriptor: Descriptor): AsyncIterable<Buffer> => verifyBlob(source.openBlob(descriptor), descriptor);
  return {
    manifest,
    config: parseDocument(configSchema, await readDocument(open(config)), "config"),
    layers: layers.map((layer) => ({
      descriptor: { ...layer, mediaType: DOCKER_LAYER_TYPES.get(layer.mediaType) ?? layer.mediaType },
      open: () => open(layer),
      origin: source.origin,
    })),
  };
}

export function formatPlatform({ os, architecture, variant }: Platform): string {
  return [os, architecture, variant].filter(Boolean).join("/");
}

/** A name with no variant, such as linux/arm64, matches every variant. */
function isPlatform(platform: Platform, name: string): boolean {
  const full = formatPlatform(platform).replace(/\/arm64$/, "/arm64/v8");
  return `${full}/`.startsWith(`${name}/`);
}
