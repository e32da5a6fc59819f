import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { extract } from "tar";
import { parse } from "yaml";
import { z } from "zod";
import { type FetchOptions, KUBERNETES_VERSION, PLATFORM } from "./fetcher.ts";
import { httpGet } from "./http-get.ts";

const OFFICIAL_INDEX = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";
const PROGRESS_BYTES = 10_000_000;

const Index = z.object({
  releases: z.record(z.string(), z.record(z.string(), z.object({ hash: z.string(), selfLink: z.string() }))),
});

interface Bundle {
  readonly url: string;
  readonly sha512: string;
}

/** Fetches the newest envtest bundle for this platform. Nothing is unpacked unless it matches the index's SHA-512. */
export async function fetchEnvtest(scratch: string, options: FetchOptions): Promise<string> {
  const bundle = await findBundle(options.env.KUBACTOR_ENVTEST_INDEX || OFFICIAL_INDEX, options);
  const file = join(scratch, "envtest.tar.gz");
  options.onProgress(`Downloading ${bundle.url}`);
  const sha512 = await download(bundle.url, file, options).catch(failedToDownload(bundle.url));
  if (sha512 !== bundle.sha512) throw new Error(`${bundle.url} does not match the SHA-512 checksum in the index.`);
  await extract({ file, cwd: scratch, strict: true, preserveOwner: false });
  return join(scratch, "controller-tools", "envtest");
}

async function findBundle(indexUrl: string, options: FetchOptions): Promise<Bundle> {
  const text = await httpGet(indexUrl, options).then(readText).catch(failedToDownload(indexUrl));
  const releases = parseIndex(text, indexUrl);
  const newest = Object.keys(releases)
    .filter((version) => version.startsWith(`v${KUBERNETES_VERSION}.`) && !version.includes("-"))
    .sort((a, b) => b.localeCompare(a, "en", { numeric: true }))
    .map((version) => releases[version]?.[`envtest-${version}-${PLATFORM}.tar.gz`])
    .find((entry) => entry !== undefined);
  if (newest === undefined) throw new Error(`${indexUrl} lists no ${KUBERNETES_VERSION} bundle for ${PLATFORM}.`);
  return { url: new URL(newest.selfLink, indexUrl).href, sha512: newest.hash.toLowerCase() };
}

function parseIndex(text: string, indexUrl: string): z.infer<typeof Index>["releases"] {
  try {
    return Index.parse(parse(text)).releases;
  } catch (cause) {
    throw new Error(`${indexUrl} is not an index of envtest releases.`, { cause });
  }
}

/** Saves `url` as `file`, and resolves to its SHA-512. */
async function download(url: string, file: string, options: FetchOptions): Promise<string> {
  const { onProgress } = options;
  const body: AsyncIterable<Uint8Array> = await httpGet(url, options);
  const hash = createHash("sha512");
  async function* chunks(): AsyncGenerator<Uint8Array> {
    let received = 0;
    for await (const chunk of body) {
      const before = Math.floor(received / PROGRESS_BYTES);
      received += chunk.length;
      if (Math.floor(received / PROGRESS_BYTES) > before) onProgress(`Downloaded ${Math.floor(received / 1e6)} MB`);
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(chunks, createWriteStream(file));
  return hash.digest("hex");
}

function failedToDownload(url: string): (error: Error) => never {
  return (error) => {
    // If a name has several addresses, each has its own error. For a body that is cut short, Node says only "aborted".
    const { message } = error instanceof AggregateError ? (error.errors[0] as Error) : error;
    const reason = message === "aborted" ? "the other side closed the connection" : message.replace(/\.$/, "");
    throw new Error(`The download of ${url} failed: ${reason}.`, { cause: error });
  };
}
