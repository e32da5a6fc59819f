import { posix } from "node:path";
import { gzipSync } from "node:zlib";
import type { Base } from "./base.ts";
import type { LayerFiles } from "./layer-files.ts";
import {
  type Blob,
  computeDigest,
  CONFIG_TYPE,
  createDocument,
  type Document,
  type ImageConfig,
  INDEX_TYPE,
  LAYER_TYPE,
  MANIFEST_TYPE,
} from "./oci.ts";
import { MAIN_FILE, PROJECT_FOLDER } from "./paths.ts";
import { encodeHeader, encodePadding, END_OF_ARCHIVE } from "./tar.ts";

export interface Layer extends Document {
  /** The digest and size of the archive before compression. */
  unpacked: { digest: string; size: number };
}

export interface Image {
  /** What the image's digest names: its only manifest, or the index of several. */
  root: Document;
  /** One for each platform. */
  manifests: Document[];
  blobs: Blob[];
}

export interface ImageSettings {
  /** The arguments that a container gets unless it has its own. */
  args: string[];
  created: Date;
}

const USER = "1000:1000";
const BUILD_ID = "KUBACTOR_BUILD_ID=";
/** The byte of a gzip header that names the system that wrote it, and its value for "unknown". */
const GZIP_SYSTEM = { offset: 9, unknown: 255 };

/** Packs the files, so that the result depends only on their paths, contents and executable bits. */
export function packLayer(files: LayerFiles): Layer {
  const paths = new Set([...files.keys(), `${PROJECT_FOLDER}/`]);
  for (const path of paths) if (posix.dirname(path) !== "/") paths.add(`${posix.dirname(path)}/`);
  const entries = [...paths].sort().flatMap((path) => {
    const { content = Buffer.alloc(0), isExecutable } = files.get(path) ?? {};
    return [encodeHeader(path.slice(1), content.length, isExecutable), content, encodePadding(content.length)];
  });
  const archive = Buffer.concat([...entries, END_OF_ARCHIVE]);
  const compressed = gzipSync(archive);
  compressed[GZIP_SYSTEM.offset] = GZIP_SYSTEM.unknown;
  return {
    ...createDocument(LAYER_TYPE, compressed),
    unpacked: { digest: computeDigest(archive), size: archive.length },
  };
}

/** Puts the layer on each base. It has no native code, so it is the same for every platform. */
export function buildImage(bases: readonly Base[], layer: Layer, settings: ImageSettings): Image {
  const toBlob = ({ descriptor, content }: Document): Blob => ({ descriptor, open: () => [content] });
  const images = bases.map((base) => {
    const config = encodeJson(CONFIG_TYPE, extendConfig(base.config, layer, settings));
    const layers = [...base.layers, toBlob(layer)];
    const manifest = encodeJson(MANIFEST_TYPE, {
      schemaVersion: 2,
      mediaType: MANIFEST_TYPE,
      config: config.descriptor,
      layers: layers.map(({ descriptor }) => descriptor),
      annotations: { "org.opencontainers.image.base.digest": computeDigest(base.manifest) },
    });
    const { os, architecture, variant } = base.config;
    manifest.descriptor.platform = { os, architecture, variant };
    return { manifest, blobs: [...layers, toBlob(config)] };
  });
  const manifests = images.map(({ manifest }) => manifest);
  const index = { schemaVersion: 2, mediaType: INDEX_TYPE, manifests: manifests.map(({ descriptor }) => descriptor) };
  const blobs = new Map(images.flatMap((image) => image.blobs).map((blob) => [blob.descriptor.digest, blob]));
  const root = (manifests.length === 1 && manifests[0]) || encodeJson(INDEX_TYPE, index);
  return { root, manifests, blobs: [...blobs.values()] };
}

function encodeJson(mediaType: string, value: object): Document {
  return createDocument(mediaType, Buffer.from(JSON.stringify(value)));
}

function extendConfig(base: ImageConfig, layer: Layer, settings: ImageSettings): ImageConfig {
  const created = settings.created.toISOString();
  const environment = (base.config?.Env ?? []).filter((variable) => !variable.startsWith(BUILD_ID));
  const user = base.config?.User ?? "";
  return {
    ...base,
    created,
    config: {
      ...base.config,
      // Under `runAsNonRoot`, the kubelet accepts only a number.
      User: /^[1-9]\d*(:\d+)?$/.test(user) ? user : USER,
      Env: [...environment, `${BUILD_ID}${layer.unpacked.digest}`],
      WorkingDir: PROJECT_FOLDER,
      Entrypoint: [...findNodeCommand(base.config?.Entrypoint ?? []), MAIN_FILE],
      Cmd: settings.args,
      StopSignal: "SIGTERM",
    },
    rootfs: { type: "layers", diff_ids: [...(base.rootfs.diff_ids ?? []), layer.unpacked.digest] },
    // A history must list all the layers or none.
    history: base.history?.length ? [...base.history, { created, created_by: "kubactor image" }] : undefined,
  };
}

/** Keeps what a base's entry point says about starting Node.js: an init such as `tini --`, or a path that is not on PATH. */
function findNodeCommand(entrypoint: readonly string[]): string[] {
  const position = entrypoint.findIndex((word) => posix.basename(word) === "node");
  if (position >= 0) return entrypoint.slice(0, position + 1);
  return entrypoint.at(-1) === "--" ? [...entrypoint, "node"] : ["node"];
}
