import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { startControlPlane } from "kubactor/testing";
import { vi } from "vitest";

export const OPERATOR = fileURLToPath(new URL("..", import.meta.url));
const require = createRequire(import.meta.url);
export const KUBACTOR = join(
  dirname(require.resolve("kubactor/package.json")),
  require("kubactor/package.json").bin.kubactor,
);

/**
 * Starts a control plane on which each Pod is a real process: the etcd or etcdctl on PATH, whatever version its image
 * names. The operator's CRDs are installed, and the operator is the caller's to start.
 */
export async function startLocalCluster() {
  /** The latest process of each Pod, and the folder of its data. */
  const pods = new Map<string, { process: ChildProcess; data: string | undefined }>();
  const plane = await startControlPlane({
    async runPod({ metadata }, { command, volumes, signal }) {
      const {
        args: [program = "", ...args],
        env,
      } = command();
      const child = spawn(program, args, { env: { ...env, PATH: process.env.PATH }, stdio: "ignore" });
      pods.set(metadata.name, { process: child, data: volumes.data });
      const stop = () => child.kill();
      signal.addEventListener("abort", stop);
      const [code] = await once(child, "exit").finally(() => signal.removeEventListener("abort", stop));
      return code ?? 137;
    },
  });
  const env = { ...process.env, KUBECONFIG: plane.kubeconfig };
  const run = async (program: string, args: string[], input = "") => {
    const running = promisify(execFile)(program, args, { env });
    running.child.stdin?.on("error", () => {}).end(input);
    return (await running).stdout;
  };
  const kubectl = (args: string[], input?: string) => run(plane.kubectl ?? "kubectl", args, input);
  const flags = [OPERATOR, "--webhook-url", `https://127.0.0.1:${await findFreePort()}`];
  await kubectl(["apply", "-f", "-"], await run(process.execPath, [KUBACTOR, "crds", ...flags]));
  // kubectl fails on a CRD that is so new that it has no conditions yet.
  await vi.waitFor(() => kubectl(["wait", "crd", "--all", "--for=condition=Established"]), 30_000);
  const startOperator = () =>
    spawn(process.execPath, [KUBACTOR, "run", ...flags], { env, stdio: ["ignore", "ignore", "pipe"] });
  return { plane, pods, kubectl, startOperator };
}

async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as { port: number };
  await once(server.close(), "close");
  return port;
}
