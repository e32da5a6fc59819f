import { chmodSync, cpSync, existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fetchProgram } from "../terraform/tools.ts";
import { TOFU_PACKAGE } from "../programs/programs.ts";
import type { PulledImage } from "./container.ts";
import { fetchDebianRoot } from "./debian-root.ts";
import { locateNode } from "./node.ts";
import { run } from "./shell.ts";

const PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt";

/**
 * Makes an image store of its own, with a stand-in for each image that the Dockerfiles start from. Nothing is pulled: the
 * stand-in for Node.js is a minimal Debian with conda-forge's Node.js 22.
 */
export async function createBuilder() {
  if (process.getuid?.() !== 0) throw new Error("These tests need root, for mmdebstrap and for Buildah's chroot.");
  const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
  // Where overlay mounts are not allowed, STORAGE_DRIVER=vfs works too, but copies each layer.
  const driver = process.env.STORAGE_DRIVER ?? "overlay";
  const store = ["--root", join(folder, "store"), "--runroot", join(folder, "run"), "--storage-driver", driver];
  const env = { ...process.env, BUILDAH_ISOLATION: "chroot" };
  const buildah = (...args: string[]) => run("buildah", [...store, ...args], { env });
  const createBase = async (names: string[], fill: (root: string) => Promise<void>, variables: string[] = []) => {
    const container = await buildah("from", "scratch");
    await fill(await buildah("mount", container));
    await buildah("config", ...[`PATH=${PATH}`, ...variables].map((entry) => `--env=${entry}`), container);
    await buildah("tag", await buildah("commit", "--quiet", "--rm", container), ...names);
  };

  // npm reaches its registry as it does on this machine.
  const npm = [`npm_config_registry=${await run("npm", ["config", "get", "registry"])}`, "NODE_EXTRA_CA_CERTS=/ca.crt"];
  const nodeNames = ["22-bookworm", "22-bookworm-slim"].map((tag) => `docker.io/library/node:${tag}`);
  // conda-forge's OpenSSL would look for its settings in a home folder that the container's user cannot enter.
  await createBase(nodeNames, addNode, [...npm, "OPENSSL_CONF=/dev/null"]);
  await createBase(["ghcr.io/opentofu/opentofu:1.11.5-minimal"], async (root) => {
    cpSync(realpathSync(await fetchProgram("tofu", TOFU_PACKAGE)), join(root, "usr/local/bin/tofu"));
  });

  async function mount(image: string): Promise<PulledImage> {
    const container = await buildah("from", "--quiet", "--pull-never", image);
    const root = await buildah("mount", container);
    // The container's user must get through to it.
    for (let path = dirname(root); path.startsWith(folder); path = dirname(path)) chmodSync(path, 0o755);
    return { root, config: JSON.parse(await buildah("inspect", container)).OCIv1.config };
  }

  return {
    /** Loads an OCI archive, and mounts it. */
    load: async (archive: string) => mount(await buildah("pull", "--quiet", `oci-archive:${archive}`)),
    /** Builds the Dockerfile in `context` as `localhost/<name>`, and mounts it. */
    async build(name: string, context: string, ...flags: string[]) {
      await buildah("bud", "--pull-never", "--tag", `localhost/${name}`, ...flags, context);
      return mount(`localhost/${name}`);
    },
    /** Writes an image to an OCI layout, and returns its folder. */
    async save(name: string) {
      await buildah("push", "--disable-compression", `localhost/${name}`, `oci:${join(folder, name)}`);
      return join(folder, name);
    },
    async remove() {
      await buildah("rm", "--all");
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

async function addNode(root: string) {
  await run("tar", ["-xf", await fetchDebianRoot(), "-C", root, "--exclude=./dev/*"]);
  const { bin, files } = await locateNode(22);
  for (const [path, file] of files) cpSync(file, join(root, path));
  const npm = "lib/node_modules/npm";
  cpSync(join(dirname(bin), npm), join(root, "usr/local", npm), { recursive: true, verbatimSymlinks: true });
  symlinkSync(`../${npm}/bin/npm-cli.js`, join(root, "usr/local/bin/npm"));
  mkdirSync(join(root, "home/node"));
  await run("useradd", [
    "--prefix",
    root,
    "--uid",
    "1000",
    "--user-group",
    "--no-create-home",
    "--no-log-init",
    "node",
  ]);
  if (existsSync(CERTIFICATES)) cpSync(realpathSync(CERTIFICATES), join(root, "ca.crt"));
}
