import { generateKeyPair, randomBytes } from "node:crypto";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { type AddressInfo, createServer, type Server } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { stringify } from "yaml";

const HOST = "127.0.0.1";
const NAME = "kubactor";

/** The addresses, credentials and command lines of one control plane. */
export interface Layout {
  readonly server: string;
  readonly token: string;
  /** Appears once the API server has started, which writes it. */
  readonly caFile: string;
  readonly kubeconfig: string;
  readonly args: Readonly<Record<"etcd" | "apiServer" | "controllerManager", string[]>>;
}

/** Picks free loopback ports, and writes fresh credentials into `folder`. */
export async function layOut(folder: string): Promise<Layout> {
  const [apiPort, etcdPort, peerPort] = await freePorts(3);
  const server = `https://${HOST}:${apiPort}`;
  const etcd = `http://${HOST}:${etcdPort}`;
  const peer = `http://${HOST}:${peerPort}`;
  const token = randomBytes(32).toString("hex");
  const caFile = join(folder, "apiserver.crt");
  const kubeconfig = join(folder, "kubeconfig");
  const tokenFile = join(folder, "tokens.csv");
  const signingKey = join(folder, "service-account.key");

  const { privateKey } = await promisify(generateKeyPair)("ec", { namedCurve: "P-256" });
  await writeFile(signingKey, privateKey.export({ type: "sec1", format: "pem" }), { mode: 0o600 });
  await writeFile(tokenFile, `${token},admin,admin,system:masters\n`, { mode: 0o600 });
  await writeFile(kubeconfig, kubeconfigText(server, caFile, token), { mode: 0o600 });

  const args = {
    etcd: [
      `--data-dir=${join(folder, "etcd")}`,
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
      "--service-cluster-ip-range=10.96.0.0/16",
      // Nothing here makes the default service accounts, without which this plugin refuses every Pod.
      "--disable-admission-plugins=ServiceAccount",
    ],
    controllerManager: [
      `--kubeconfig=${kubeconfig}`,
      "--controllers=garbagecollector,namespace",
      "--leader-elect=false",
      "--secure-port=0",
    ],
  };
  return { server, token, caFile, kubeconfig, args };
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

/** Holds every port until all are chosen, so that they differ. */
async function freePorts(count: number): Promise<number[]> {
  const servers: Server[] = Array.from({ length: count }, () => createServer().listen(0, HOST));
  try {
    await Promise.all(servers.map((server) => once(server, "listening")));
    return servers.map((server) => (server.address() as AddressInfo).port);
  } finally {
    await Promise.all(servers.map((server) => new Promise((resolve) => server.close(resolve))));
  }
}
