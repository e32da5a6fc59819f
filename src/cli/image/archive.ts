import { createReadStream, createWriteStream, existsSync, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { extract } from "tar";
import { messageOf } from "../../resource/errors.ts";
import type { ImageSource } from "./base.ts";
import type { Image } from "./build-image.ts";
import { type Descriptor, INDEX_TYPE, manifestSchema, parseDocument, readDocument, verifyBlob } from "./oci.ts";
import { formatReference, type Reference } from "./reference.ts";
import { encodeHeader, encodePadding, END_OF_ARCHIVE } from "./tar.ts";

const LAYOUT_FILE = /^(\.\/)?(index\.json|blobs\/sha256\/[0-9a-f]{64})$/;

function toBlobPath({ digest }: Descriptor): string {
  return `blobs/${digest.replace(":", "/")}`;
}

/** Reads an image from an OCI layout: a folder, or an archive, which is unpacked into `scratch`. */
export async function openArchive(path: string, scratch: string): Promise<ImageSource> {
  if (!existsSync(path)) throw new Error(`--base ${path}: there is no such file.`);
  const folder = statSync(path).isDirectory() ? path : scratch;
  if (folder === scratch) {
    await mkdir(scratch, { recursive: true });
    const filter = (name: string, entry: object): boolean =>
      LAYOUT_FILE.test(name) && "type" in entry && entry.type === "File";
    await extract({ file: path, cwd: scratch, filter, preserveOwner: false }).catch((error: unknown) => {
      throw new Error(`--base ${path} is not an OCI archive: ${messageOf(error)}`);
    });
  }
  const index = join(folder, "index.json");
  if (!existsSync(index)) {
    throw new Error(`--base ${path} is not an OCI archive: it has no index.json. Make one with skopeo or buildah.`);
  }
  const openBlob = (descriptor: Descriptor): AsyncIterable<Buffer> => {
    const file = join(folder, toBlobPath(descriptor));
    if (existsSync(file)) return createReadStream(file);
    throw new Error(`--base ${path} lacks ${descriptor.digest}. If it holds only one platform, give --platform.`);
  };
  return {
    readRoot: () => readDocument(createReadStream(index)),
    readManifest: (descriptor) => readDocument(verifyBlob(openBlob(descriptor), descriptor)),
    openBlob,
  };
}

/** Writes an OCI archive. The file is replaced only once the whole image has been written. */
export async function writeArchive(image: Image, reference: Reference, file: string): Promise<void> {
  const partial = `${file}.${process.pid}.partial`;
  await mkdir(dirname(file), { recursive: true });
  try {
    await pipeline(encodeArchive(image, reference), createWriteStream(partial));
    await rename(partial, file);
  } finally {
    await rm(partial, { force: true });
  }
}

async function* encodeArchive({ root, manifests, blobs }: Image, reference: Reference): AsyncIterable<Buffer> {
  const name = formatReference(reference);
  const annotations = { "io.containerd.image.name": name, "org.opencontainers.image.ref.name": reference.tag };
  const { config, layers } = parseDocument(manifestSchema, (manifests[0] ?? root).content, "manifest");
  const listings = {
    "oci-layout": { imageLayoutVersion: "1.0.0" },
    "index.json": { schemaVersion: 2, mediaType: INDEX_TYPE, manifests: [{ ...root.descriptor, annotations }] },
    // Docker's own format, which has room for one platform, needs only this file more.
    "manifest.json": [{ Config: toBlobPath(config), RepoTags: [name], Layers: layers.map(toBlobPath) }],
  };
  const documents = new Map([
    ...Object.entries(listings).map(([path, value]) => [path, Buffer.from(JSON.stringify(value))] as const),
    ...[root, ...manifests].map(({ descriptor, content }) => [toBlobPath(descriptor), content] as const),
  ]);
  yield* ["blobs/", "blobs/sha256/"].map((folder) => encodeHeader(folder, 0));
  for (const [path, content] of documents) {
    yield* [encodeHeader(path, content.length), content, encodePadding(content.length)];
  }
  for (const blob of blobs) {
    yield encodeHeader(toBlobPath(blob.descriptor), blob.descriptor.size);
    yield* blob.open();
    yield encodePadding(blob.descriptor.size);
  }
  yield END_OF_ARCHIVE;
}
