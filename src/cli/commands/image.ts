import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { openArchive, writeArchive } from "../image/archive.ts";
import { formatPlatform, readBases } from "../image/base.ts";
import { buildImage, packLayer } from "../image/build-image.ts";
import { type Bundle, bundleControllers, locateBuiltIn } from "../image/bundle.ts";
import { checkLayer } from "../image/check-layer.ts";
import { collectLayerFiles, type LayerFiles } from "../image/layer-files.ts";
import { PROJECT_FOLDER } from "../image/paths.ts";
import { formatReference, isHost, normalizeRegistry, parseReference } from "../image/reference.ts";
import { openRegistryImage, pushImage } from "../image/registry.ts";
import { print, printable } from "../terminal.ts";

interface ImageFlags {
  tag: string;
  push?: boolean;
  output?: string;
  base?: string;
  platform?: string[];
  include?: string[];
  tokenServer?: string[];
}

const DEFAULT_BASE = "node:22-bookworm-slim";
/** A `--base` of this form is a path. No image's name starts so. */
const LOCAL_BASE = /^[./]|\.(tar|tgz|tar\.gz)$/;
/** The built-in operators that run programs which the default base lacks. */
const NEED_OWN_BASE = ["ansible", "terraform"];
const MAX_LISTED_FILES = 20;

/**
 * `kubactor image`: bundles the controllers into one layer on a base, and pushes or stores that image. Standard output
 * gets only the image's reference with its digest.
 */
export async function image(names: string[], flags: ImageFlags): Promise<void> {
  const { output, base = DEFAULT_BASE } = flags;
  if (!flags.push && !output) throw new Error("Give --push, or --output with the file to write.");
  const { tag = "latest", digest, ...repository } = parseReference(flags.tag, "--tag");
  if (digest) throw new Error("--tag cannot have a digest, since that follows from the image.");
  const target = { ...repository, tag, digest };
  const baseReference = LOCAL_BASE.test(base) ? undefined : parseReference(base, "--base");
  const platforms = flags.platform?.flatMap((list) => list.split(",")).map(parsePlatform);
  const auth = { env: process.env, tokenServers: flags.tokenServer?.map(parseTokenServer) ?? [] };
  const settings = { args: ["run", ...names], created: readCreationTime(process.env) };

  const scratch = mkdtempSync(join(tmpdir(), "kubactor-image-"));
  // This also runs when a signal ends the process.
  process.once("exit", () => rmSync(scratch, { recursive: true, force: true }));

  const bundle = await bundleControllers(names);
  if (flags.base === undefined) checkDefaultBase(bundle);
  for (const warning of bundle.warnings) report(warning);
  const files = collectLayerFiles(bundle, flags.include ?? []);
  await checkLayer(files, names, join(scratch, "layer"));
  const layer = packLayer(files);
  report(`The layer holds ${formatSize(layer.unpacked.size)}, or ${formatSize(layer.descriptor.size)} compressed.`);
  reportProjectFiles(files);

  const source = baseReference
    ? openRegistryImage(baseReference, auth)
    : await openArchive(base, join(scratch, "base"));
  const bases = await readBases(source, platforms);
  const built = buildImage(bases, layer, settings);
  const what = `${formatReference(target)} for ${bases.map(({ config }) => formatPlatform(config)).join(" and ")}`;
  report(output ? `Writing ${what} to ${output}.` : `Pushing ${what}.`);
  await (output ? writeArchive(built, target, output) : pushImage(built, target, auth));
  print(formatReference({ ...repository, tag: undefined, digest: built.root.descriptor.digest }));
}

function checkDefaultBase({ sources }: Bundle): void {
  const name = NEED_OWN_BASE.find((operator) => sources.includes(locateBuiltIn(operator)));
  if (!name) return;
  throw new Error(
    `The ${name} operator runs programs that the default base lacks. Give --base an image that has them, such as the target ${name} of kubactor's Dockerfile.`,
  );
}

function parsePlatform(text: string): string {
  if (/^linux\/\w+(\/[\w.]+)?$/.test(text)) return text;
  throw new Error("--platform must be Linux with an architecture, such as linux/arm64.");
}

function parseTokenServer(text: string): [registry: string, host: string] {
  const [registry = "", host = "", ...rest] = text.split("=");
  if (isHost(registry) && isHost(host) && rest.length === 0) return [normalizeRegistry(registry), host.toLowerCase()];
  throw new Error("--token-server must be REGISTRY=HOST, such as registry.example.com=auth.example.com.");
}

/** The time of the build would change the digest, so it is left out unless the environment gives one. */
function readCreationTime({ SOURCE_DATE_EPOCH: seconds }: NodeJS.ProcessEnv): Date {
  if (!seconds || /^\d{1,11}$/.test(seconds)) return new Date(Number(seconds ?? 0) * 1000);
  throw new Error("SOURCE_DATE_EPOCH must be a number of seconds since 1970.");
}

/** Names the project's files that were copied, so that one which should stay private is noticed. */
function reportProjectFiles(files: LayerFiles): void {
  const paths = [...files.keys()].filter(
    (path) => path.startsWith(`${PROJECT_FOLDER}/`) && !path.includes("/node_modules/"),
  );
  if (paths.length === 0) return;
  const more = paths.length > MAX_LISTED_FILES ? `, and ${paths.length - MAX_LISTED_FILES} more` : "";
  report(`Beside the code, it has ${paths.sort().slice(0, MAX_LISTED_FILES).join(", ")}${more}.`);
}

function formatSize(bytes: number): string {
  return `${(bytes / 1e6).toFixed(1)} MB`;
}

function report(line: string): void {
  console.error(printable(line));
}
