import { execFile, execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { messageOf, TerminalError } from "../../resource/errors.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";

/**
 * The input of one run of `kubectl kustomize`, which works on a private copy of the files. It needs no cluster, and is
 * given none.
 */
export interface KustomizeBuild {
  kubectl: string;
  contents: ReadonlyMap<string, Uint8Array | string>;
  /** The folder of the kustomization, among the contents. */
  entry: string;
  /** How messages name the package. */
  root: string;
  /** Knows the values of the package's Secrets. */
  redactor: Redactor;
}

const LIMITS = { encoding: "buffer", maxBuffer: 64 * 1024 * 1024, timeout: 60_000 } as const;

/** Runs kustomize and blocks. This is for start-up, since controllers are defined synchronously. */
export function kustomizeSync(build: KustomizeBuild): Uint8Array {
  const folder = makeFolder();
  try {
    return execFileSync(build.kubectl, writeFiles(build, folder), { ...LIMITS, stdio: "pipe" });
  } catch (error) {
    throw explainFailure(error, build, folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Runs kustomize, and returns the YAML that it prints. */
export async function kustomize(build: KustomizeBuild, signal: AbortSignal): Promise<Uint8Array> {
  const folder = makeFolder();
  try {
    return (await promisify(execFile)(build.kubectl, writeFiles(build, folder), { ...LIMITS, signal })).stdout;
  } catch (error) {
    throw explainFailure(error, build, folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function makeFolder(): string {
  return mkdtempSync(join(tmpdir(), "kubactor-kustomize-"));
}

/** Writes the files, and returns kubectl's arguments. */
function writeFiles({ contents, entry }: KustomizeBuild, folder: string): string[] {
  for (const [path, content] of contents) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return ["kustomize", join(folder, entry)];
}

function explainFailure(error: unknown, { kubectl, root, redactor }: KustomizeBuild, folder: string): Error {
  const { code, status, stderr, syscall } = error as NodeJS.ErrnoException & { status?: number; stderr?: Buffer };
  if (code === "ENOENT" && syscall?.startsWith("spawn")) {
    return new Error(`${root} needs kustomize, but "${kubectl}" was not found. Put kubectl on PATH.`);
  }
  const lines = String(stderr ?? "")
    .split("\n")
    .filter((line) => line.trim() !== "" && !line.startsWith("#"));
  const printed = redactor
    .redact(lines.join("\n"))
    .replaceAll(folder, root)
    .replace(/^error: /i, "")
    .replace(/\s+/g, " ");
  const message = `kustomize cannot build ${root}: ${messageOf(printed || error)}`;
  // An exit code means that kustomize has rejected the files, so a retry cannot help. Any other failure, such as a full
  // disk, may be temporary.
  return typeof (status ?? code) === "number" ? new TerminalError(message) : new Error(message);
}
