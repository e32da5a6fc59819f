import type { ImageSource } from "./base.ts";
import type { Image } from "./build-image.ts";
import { type Blob, computeDigest, type Document, INDEX_TYPE, MANIFEST_TYPE, readDocument } from "./oci.ts";
import { formatReference, type Reference } from "./reference.ts";
import type { AuthOptions } from "./registry-auth.ts";
import { RegistrySession, retryPassingErrors } from "./registry-session.ts";

const MANIFEST_TYPES = [
  INDEX_TYPE,
  MANIFEST_TYPE,
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
];

/** Reads an image from a registry. */
export function openRegistryImage(reference: Reference, options: AuthOptions): ImageSource {
  const session = new RegistrySession(reference, [`repository:${reference.repository}:pull`], options);
  const common = { accepted: [200], purpose: `pull ${formatReference(reference)}` };
  const readManifest = async (name: string): Promise<Buffer> => {
    const request = { ...common, target: `manifests/${name}`, headers: { accept: MANIFEST_TYPES.join(", ") } };
    const content = await retryPassingErrors(async () => readDocument(await session.request(request)));
    if (!name.includes(":") || computeDigest(content) === name) return content;
    throw new Error(`The base is damaged: the content of ${name} does not match that digest.`);
  };
  return {
    origin: reference,
    readRoot: () => readManifest(reference.digest ?? reference.tag ?? "latest"),
    readManifest: ({ digest }) => readManifest(digest),
    async *openBlob({ digest }) {
      yield* await retryPassingErrors(() => session.request({ ...common, target: `blobs/${digest}` }));
    },
  };
}

/** Pushes the blobs that the repository lacks, and then the manifests. The tag moves last, once all is there. */
export async function pushImage(image: Image, reference: Reference, options: AuthOptions): Promise<void> {
  const { registry, repository, tag = "latest" } = reference;
  const findMountSource = ({ origin }: Blob): string | undefined =>
    origin?.registry === registry && origin.repository !== repository ? origin.repository : undefined;
  const sources = new Set(image.blobs.flatMap((blob) => findMountSource(blob) ?? []));
  const scopes = [`repository:${repository}:pull,push`, ...[...sources].map((name) => `repository:${name}:pull`)];
  const session = new RegistrySession(reference, scopes, options);
  const purpose = `push ${formatReference(reference)}`;
  const send = async (
    request: Omit<Parameters<typeof session.request>[0], "purpose">,
  ): ReturnType<typeof session.request> => (await session.request({ ...request, purpose })).resume();

  const pushBlob = async (blob: Blob): Promise<void> => {
    const { digest, size } = blob.descriptor;
    // A refusal is left to the next request, whose answer has a body that gives the reason.
    const existing = await send({ method: "HEAD", target: `blobs/${digest}`, accepted: [200, 403, 404] });
    if (existing.statusCode === 200) return;
    const from = findMountSource(blob);
    const target = `blobs/uploads/${from ? `?${String(new URLSearchParams({ mount: digest, from }))}` : ""}`;
    const { statusCode, location } = await send({
      method: "POST",
      target,
      headers: { "content-length": 0 },
      accepted: from ? [201, 202] : [202],
    });
    if (statusCode === 201) return;
    if (!location) throw new Error(`Cannot ${purpose}: ${registry} did not say where to upload a layer.`);
    location.search += `${location.search && "&"}digest=${digest}`;
    const headers = { "content-type": "application/octet-stream", "content-length": size };
    await send({ method: "PUT", target: location, headers, body: () => blob.open(), accepted: [200, 201, 204] });
  };
  const pushManifest = async ({ descriptor, content }: Document, name: string): Promise<void> => {
    const headers = { "content-type": descriptor.mediaType, "content-length": descriptor.size };
    const request = {
      method: "PUT",
      target: `manifests/${name}`,
      headers,
      body: () => [content],
      accepted: [200, 201],
    };
    await retryPassingErrors(() => send(request));
  };

  for (const blob of image.blobs) await retryPassingErrors(() => pushBlob(blob));
  for (const manifest of image.manifests) {
    if (manifest !== image.root) await pushManifest(manifest, manifest.descriptor.digest);
  }
  await pushManifest(image.root, tag);
}
