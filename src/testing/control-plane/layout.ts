import { generateKeyPair, randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { stringify } from "yaml";

const HOST = "127.0.0.1";
const NAME = "kubactor";
const WORKLOAD_CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job,cronjob,ttl-after-finished,disruption";
/** The socket files on which etcd listens for clients and for peers. An etcd that is killed leaves them behind. */
export const ETCD_SOCKETS: readonly string[] = ["etcd:2379", "etcd:2380"];

/** The addresses, credentials and command lines of one control plane. */
export interface Layout {
  readonly server: string;
  readonly token: string;
  /** The path of the server's certificate. The API server writes this file when it starts. */
  readonly caFile: string;
  readonly kubeconfig: string;
  readonly etcdData: string;
  readonly args: Readonly<Record<"etcd" | "apiServer" | "controllerManager", string[]>>;
}

export interface LayoutOptions {
  /** Whether the controller manager also runs the controllers of workloads. */
  readonly workloads?: boolean | undefined;
  readonly serviceCidr?: string | undefined;
}

/** Picks a free loopback port, and writes fresh credentials into `folder`, in which the programs must be run. */
export async function layOut(folder: string, options: LayoutOptions = {}): Promise<Layout> {
  const { workloads, serviceCidr = "10.96.0.0/16" } = options;
  const apiPort = await findFreePort();
  const server = `https://${HOST}:${apiPort}`;
  // etcd does not authenticate its clients, so it listens on sockets in the folder, which only this user can enter. It
  // requires a socket's name to look like `host:port`. The names are relative, since a socket's path may have only 100
  // bytes.
  const [etcd, peer] = ETCD_SOCKETS.map((name) => `unix://${name}`);
  const token = randomBytes(32).toString("hex");
  const caFile = join(folder, "apiserver.crt");
  const kubeconfig = join(folder, "kubeconfig");
  const etcdData = join(folder, "etcd");
  const tokenFile = join(folder, "tokens.csv");
  const signingKey = join(folder, "service-account.key");

  const { privateKey } = await promisify(generateKeyPair)("ec", { namedCurve: "P-256" });
  await writeFile(signingKey, privateKey.export({ type: "sec1", format: "pem" }), { mode: 0o600 });
  await writeFile(tokenFile, `${token},admin,admin,system:masters\n`, { mode: 0o600 });
  await writeFile(kubeconfig, kubeconfigText(server, caFile, token), { mode: 0o600 });

  const args = {
    etcd: [
      `--data-dir=${etcdData}`,
      `--listen-client-urls=${etcd}`,
      `--advertise-client-urls=${etcd}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=default=${peer}`,
      "--unsafe-no-fsync",
    ],
    apiServer: [
      `--etcd-servers=${etcd}`,
      `--cert-dir=${folder}`,
      `--secure-port=${apiPort}`,
      `--bind-address=${HOST}`,
      `--advertise-address=${HOST}`,
      // The reconciler refuses to advertise a loopback address.
      "--endpoint-reconciler-type=none",
      `--service-account-key-file=${signingKey}`,
      `--service-account-signing-key-file=${signingKey}`,
      "--service-account-issuer=https://kubernetes.default.svc",
      `--token-auth-file=${tokenFile}`,
      "--authorization-mode=RBAC",
      `--service-cluster-ip-range=${serviceCidr}`,
      // Nothing here makes the default service accounts, without which this plugin refuses every Pod.
      "--disable-admission-plugins=ServiceAccount",
    ],
    controllerManager: [
      `--kubeconfig=${kubeconfig}`,
      `--controllers=garbagecollector,namespace${workloads ? `,${WORKLOAD_CONTROLLERS}` : ""}`,
      "--leader-elect=false",
      "--secure-port=0",
    ],
  };
  return { server, token, caFile, kubeconfig, etcdData, args };
}

function kubeconfigText(server: string, caFile: string, token: string): string {
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: NAME, cluster: { server, "certificate-authority": caFile } }],
    users: [{ name: NAME, user: { token } }],
    contexts: [{ name: NAME, context: { cluster: NAME, user: NAME } }],
    "current-context": NAME,
  };
  return stringify(config, { version: "1.1" });
}

async function findFreePort(): Promise<number> {
  const server = createServer().listen(0, HOST);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}
