import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const digestOf = (content: Buffer) => `sha256:${createHash("sha256").update(content).digest("hex")}`;

interface Base {
  /** An uncompressed archive. */
  layer?: Buffer;
  architecture?: string;
  config?: object;
}

/** Writes an OCI layout with one image for each entry, under an index if there are several. Returns all its blobs. */
export function writeLayout(folder: string, bases: Base[] = [{}]) {
  mkdirSync(join(folder, "blobs/sha256"), { recursive: true });
  const blobs = new Map<string, Buffer>();
  const store = (type: string, value: object) => {
    const mediaType = `application/vnd.oci.image.${type}`;
    const content = Buffer.isBuffer(value) ? value : Buffer.from(JSON.stringify({ mediaType, ...value }));
    const digest = digestOf(content);
    blobs.set(digest, content);
    writeFileSync(join(folder, "blobs", digest.replace(":", "/")), content);
    return { mediaType, digest, size: content.length };
  };
  const host = process.arch === "x64" ? "amd64" : process.arch;
  const manifests = bases.map(({ layer = Buffer.alloc(1024), architecture = host, config }) => {
    const platform = { os: "linux", architecture };
    const layers = [store("layer.v1.tar", layer)];
    const rootfs = { type: "layers", diff_ids: [layers[0]!.digest] };
    const manifest = { schemaVersion: 2, config: store("config.v1+json", { ...platform, config, rootfs }), layers };
    return { ...store("manifest.v1+json", manifest), platform };
  });
  const root = manifests.length > 1 ? store("index.v1+json", { schemaVersion: 2, manifests }) : manifests[0]!;
  writeFileSync(join(folder, "oci-layout"), '{"imageLayoutVersion":"1.0.0"}');
  writeFileSync(join(folder, "index.json"), JSON.stringify({ schemaVersion: 2, manifests: [root] }));
  return { root, blobs };
}
