import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { expect, onTestFinished } from "vitest";
import { pathOf, which } from "../../../src/testing/control-plane/program.ts";
import { emptyFolder } from "../project.ts";
import type { World } from "../world.ts";
import { run } from "./shell.ts";

const IS_ROOT = process.getuid?.() === 0;
const NOBODY = 65_534;
const ACCOUNT = "run/secrets/kubernetes.io/serviceaccount";

function createSharedFolder(mode: number) {
  const folder = emptyFolder();
  chmodSync(folder, mode);
  return folder;
}

/** Copies an image with skopeo, which checks each digest, and unpacks it with umoci. `source` is as skopeo names it. */
export async function pullImage(source: string, login?: string) {
  const folder = createSharedFolder(0o755);
  const flags = ["--insecure-policy", "--src-tls-verify=false", "--dest-oci-accept-uncompressed-layers"];
  await run("skopeo", ["copy", ...flags, ...(login ? ["--src-creds", login] : []), source, `oci:${folder}/oci:image`]);
  const root = join(folder, "root");
  await run("umoci", ["raw", "unpack", ...(IS_ROOT ? [] : ["--rootless"]), "--image", `${folder}/oci:image`, root]);
  const { config } = JSON.parse(await run("skopeo", ["inspect", "--config", `oci:${folder}/oci:image`]));
  return { root, config };
}

export type PulledImage = Awaited<ReturnType<typeof pullImage>>;

/**
 * Runs a Pod's first container as the kubelet would at the restricted level: as process 1 and the image's user, with no
 * capabilities, a read-only root, its empty volumes, and its service account's token. It shares this machine's network,
 * so it listens on `address` in place of all interfaces.
 */
export async function startContainer(world: World, { root, config }: PulledImage, pod: any, address: string) {
  const { metadata, spec } = pod;
  const [container] = spec.containers;
  expect(config.User).toMatch(/^[1-9]\d*:\d+$/);
  const [uid, gid] = config.User.split(":");

  const account = createSharedFolder(0o755);
  const token = await world.kubectl("create", "token", spec.serviceAccountName, "-n", metadata.namespace);
  const files = { token: token.trim(), namespace: metadata.namespace, "ca.crt": readFileSync(world.cluster.caFile) };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(account, name), content, { mode: 0o644 });
  const isRunLinked = lstatSync(join(root, "var/run"), { throwIfNoEntry: false })?.isSymbolicLink();
  const accountPath = isRunLinked ? `/${ACCOUNT}` : `/var/${ACCOUNT}`;
  const volumes: string[] = container.volumeMounts.flatMap(({ name, mountPath }: any) =>
    spec.volumes.find((volume: any) => volume.name === name).emptyDir ? [mountPath] : [],
  );
  for (const path of ["/proc", "/dev", accountPath, ...volumes]) mkdirSync(root + path, { recursive: true });

  const { hostname, port } = new URL(world.cluster.server);
  const env: Record<string, string> = {
    HOME: "/",
    ...Object.fromEntries((config.Env ?? []).map((entry: string) => entry.split(/=(.*)/s))),
    KUBERNETES_SERVICE_HOST: hostname,
    KUBERNETES_SERVICE_PORT: port,
  };
  const expand = (text: string) =>
    text.replace(/\$\$|\$\((\w+)\)/g, (found, name) => (name ? (env[name] ?? found) : "$"));
  for (const { name, value, valueFrom } of container.env) {
    env[name] = valueFrom ? metadata[valueFrom.fieldRef.fieldPath.replace("metadata.", "")] : expand(value);
  }
  const command = [...(container.command ?? config.Entrypoint), ...(container.args ?? [])];

  const sandbox = [
    ["--unshare-user", "--uid", uid, "--gid", gid, "--cap-drop", "ALL"],
    ["--unshare-pid", "--as-pid-1", "--die-with-parent", "--info-fd", "3"],
    ["--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev", "--ro-bind", account, accountPath],
    ...volumes.map((path) => ["--tmpfs", path]),
    ["--chdir", config.WorkingDir, "--clearenv"],
    ...Object.entries(env).map((entry) => ["--setenv", ...entry]),
  ].flat();
  // The container's user is mapped to whoever starts Bubblewrap. Mapped to root, it could read every file of the image.
  const bwrap = which("bwrap", pathOf(process.env))!;
  const user = IS_ROOT && bwrap.startsWith("/usr/") ? { uid: NOBODY, gid: NOBODY } : {};
  const args = command.map((text) => expand(text).replace("=0.0.0.0:", `=${address}:`));
  if (args.some((text) => text.startsWith("--webhook-service="))) args.push(`--webhook-bind-address=${address}:9443`);
  const child = spawn(bwrap, [...sandbox, ...args], { ...user, cwd: "/", stdio: ["ignore", "pipe", "pipe", "pipe"] });
  let log = "";
  let info = "";
  for (const stream of [child.stdout!, child.stderr!]) stream.on("data", (chunk) => (log += chunk));
  (child.stdio[3] as Readable).on("data", (chunk) => (info += chunk));
  onTestFinished(({ task }) => {
    if (task.result?.state === "fail") console.log(log);
    child.kill("SIGKILL");
  });
  const exited = once(child, "close").then(([code]) => code as number);
  return {
    exited,
    log: () => log,
    /** Sends SIGTERM to process 1, and returns its exit code. */
    terminate() {
      if (child.exitCode === null) process.kill(JSON.parse(info)["child-pid"], "SIGTERM");
      return exited;
    },
  };
}
