import { X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { isIPv6 } from "node:net";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { parseYaml } from "../../resource/formats/yaml.ts";
import { isRecord } from "../../resource/object.ts";

/** Where to look for the cluster. */
export interface KubeconfigSearch {
  kubeconfig?: string;
  context?: string;
  env: NodeJS.ProcessEnv;
  serviceAccountDir: string;
}

/** An API server, and how to trust and reach it. Only `ca` changes under a running process. */
export interface KubeconfigCluster {
  /** With its path prefix, and without a trailing slash. */
  server: string;
  /** PEM. Without it, the system's authorities are trusted. */
  ca?: string;
  insecure?: boolean;
  tlsServerName?: string;
  proxyUrl?: string;
  disableCompression?: boolean;
  /** The cluster's extension for credential plugins. */
  pluginConfig?: unknown;
}

/** A kubeconfig's user entry. Its paths are absolute. */
export type KubeconfigUser = z.infer<ReturnType<typeof userSchema>>;

/** The cluster, namespace and user that `resolveKubeconfig` found. */
export interface ResolvedKubeconfig {
  cluster: KubeconfigCluster;
  namespace: string;
  /** Reads the same user's entry again, whatever the current context has become. */
  readUser: () => Promise<KubeconfigUser>;
  /** Reads the same cluster's certificate authority again. It gives none, or rejects, unless that is valid. */
  readAuthority: () => Promise<string | undefined>;
}

type Kubeconfig = z.infer<ReturnType<typeof kubeconfigSchema>>;
type ClusterEntry = NonNullable<Kubeconfig["clusters"]>[number];

const PLUGIN_EXTENSION = "client.authentication.k8s.io/exec";

/** Looks where kubectl does: the given file, else KUBECONFIG or ~/.kube/config, else the Pod's service account. */
export async function resolveKubeconfig(search: KubeconfigSearch): Promise<ResolvedKubeconfig> {
  const files = search.kubeconfig
    ? [resolve(search.kubeconfig)]
    : defaultFiles(search.env).filter((file) => existsSync(file));
  const config = await readKubeconfigs(files);
  const context = search.context || config["current-context"];
  if (context && files.length > 0) return fromContext(context, config, files);
  if (search.kubeconfig || config.contexts?.length) {
    throw new Error(`No context is current in ${files.join(", ")}. ${chooseContext(config)}`);
  }
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = search.env;
  if (host && port && !context) return fromServiceAccount(host, port, search.serviceAccountDir);
  const looked = defaultFiles(search.env).join(", ") || "~/.kube/config";
  throw new Error(
    `Found no cluster: no context is defined in ${looked}. ` +
      "Name a kubeconfig with --kubeconfig or KUBECONFIG, or run `kubactor dev` for a local cluster.",
  );
}

/** Reads a file that the configuration names. `what` is its role, for the error. */
export async function readText(file: string, what: string): Promise<string> {
  try {
    return await readFile(file, "utf8");
  } catch (error) {
    // A key or token pasted where its file's name belongs must not reach a log.
    const name = /\n|[\w+=-]{100}|\/LS0tLS1/.test(file) ? "whose name looks like its content" : file;
    const { code } = error as NodeJS.ErrnoException;
    throw new Error(`Cannot read the ${what} ${name} (${code}). Check the path and its permissions.`);
  }
}

/** Reads PEM from a `-data` field, or else from the file that the matching path field names. */
export async function readPem(
  data: string | undefined,
  file: string | undefined,
  what: string,
): Promise<string | undefined> {
  if (data) return Buffer.from(data, "base64").toString();
  return file ? readText(file, what) : undefined;
}

function defaultFiles(env: NodeJS.ProcessEnv): string[] {
  const home = env.HOME || env.USERPROFILE;
  const files = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [home && join(home, ".kube", "config")];
  return files.flatMap((file) => (file ? resolve(file) : []));
}

async function fromContext(name: string, config: Kubeconfig, files: string[]): Promise<ResolvedKubeconfig> {
  const where = files.join(", ");
  const entry = named(config.contexts, name);
  if (!entry) throw new Error(`There is no context "${name}" in ${where}. ${chooseContext(config)}`);
  const { cluster: clusterName = "", user: userName, namespace = "default" } = entry.context ?? {};
  const missing = (kind: string, entryName: string): Error =>
    new Error(
      `Context "${name}" names the ${kind} "${entryName}", which is not in ${where}. ` +
        `Add the ${kind}, or choose another context.`,
    );
  const clusterEntry = named(config.clusters, clusterName);
  if (!clusterEntry) throw missing("cluster", clusterName);

  async function readAgain(): Promise<Kubeconfig> {
    const latest = await readKubeconfigs(files.filter((file) => existsSync(file)));
    // Names such as "admin" recur, and another cluster's token must not be sent to this one.
    if (named(latest.clusters, clusterName)?.cluster?.server !== clusterEntry?.cluster?.server) {
      throw new Error(`Cluster "${clusterName}" in ${where} no longer has the same server. Restart to follow it.`);
    }
    return latest;
  }

  async function readAuthority(): Promise<string | undefined> {
    const latest = named((await readAgain()).clusters, clusterName);
    return latest && (await toCluster(latest, where)).ca;
  }

  async function readUser(): Promise<KubeconfigUser> {
    if (!userName) return {};
    const user = named((await readAgain()).users, userName);
    if (!user) throw missing("user", userName);
    return user.user ?? {};
  }

  return { cluster: await toCluster(clusterEntry, where), namespace, readUser, readAuthority };
}

async function toCluster({ name, cluster = {} }: ClusterEntry, where: string): Promise<KubeconfigCluster> {
  const subject = `Cluster "${name}" in ${where}`;
  const url = URL.parse(cluster.server ?? "");
  if (url?.protocol !== "https:" && url?.protocol !== "http:") {
    throw new Error(`${subject} has no valid server. Give it a URL such as https://example.com:6443.`);
  }
  const ca = await readPem(
    cluster["certificate-authority-data"],
    cluster["certificate-authority"],
    "certificate authority",
  );
  const insecure = cluster["insecure-skip-tls-verify"];
  if (ca !== undefined && insecure) {
    throw new Error(`${subject} has both a certificate authority and insecure-skip-tls-verify. Remove one of them.`);
  }
  // Node ignores an authority that it cannot parse, and then blames the server's certificate.
  if (ca !== undefined && !isCertificate(ca)) {
    throw new Error(`${subject} has a certificate authority that is not a PEM certificate. Get a new kubeconfig.`);
  }
  return {
    server: url.origin + url.pathname.replace(/\/+$/, ""),
    ca,
    insecure,
    tlsServerName: cluster["tls-server-name"],
    proxyUrl: cluster["proxy-url"],
    disableCompression: cluster["disable-compression"],
    pluginConfig: named(cluster.extensions, PLUGIN_EXTENSION)?.extension,
  };
}

async function fromServiceAccount(host: string, port: string, dir: string): Promise<ResolvedKubeconfig> {
  const tokenFile = join(dir, "token");
  if (!existsSync(tokenFile)) {
    throw new Error(
      `This Pod has no service account token at ${tokenFile}. ` +
        "Set automountServiceAccountToken: true, or name a kubeconfig with --kubeconfig or KUBECONFIG.",
    );
  }
  const readCa = (): Promise<string> => readText(join(dir, "ca.crt"), "service account's certificate authority");
  const ca = await readCa();
  const namespace = await readFile(join(dir, "namespace"), "utf8").catch(() => "");
  return {
    cluster: { server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`, ca },
    namespace: namespace.trim() || "default",
    readUser: async () => ({ tokenFile }),
    readAuthority: () => readCa().then((latest) => (isCertificate(latest) ? latest : undefined)),
  };
}

/** Merges as kubectl does: entries keep the order of the files, and `named` takes the first. */
async function readKubeconfigs(files: string[]): Promise<Kubeconfig> {
  const configs = await Promise.all(files.map(readKubeconfig));
  return {
    "current-context": configs.map((config) => config["current-context"]).find(Boolean),
    contexts: configs.flatMap((config) => config.contexts ?? []),
    clusters: configs.flatMap((config) => config.clusters ?? []),
    users: configs.flatMap((config) => config.users ?? []),
  };
}

/** Reads the file's first document that is not empty. An error gives a line or a field, and never a value. */
async function readKubeconfig(file: string): Promise<Kubeconfig> {
  const malformed = (problem: string): Error =>
    new Error(`The kubeconfig ${file} is malformed: ${problem}. Correct it, or name another with --kubeconfig.`);
  const text = await readText(file, "kubeconfig");
  if (text.includes("\0")) throw malformed("it is not UTF-8 text");
  const createError = (problem: string, line: number): Error => malformed(`invalid YAML at line ${line}: ${problem}`);
  for (const { value } of parseYaml(text, { createError, allowRepeatedKeys: true, allowUnknownTags: true })) {
    const content = dropUnsetFields(value);
    if (content === undefined) continue;
    const parsed = kubeconfigSchema(dirname(file)).safeParse(content);
    if (parsed.success) return parsed.data;
    const [issue] = parsed.error.issues;
    throw malformed(`${issue?.path.join(".") || "top level"}: ${issue?.message}`);
  }
  return {};
}

/** kubectl writes an unset field as null or "". */
function dropUnsetFields(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(dropUnsetFields);
  if (!isRecord(value)) return value === null || value === "" ? undefined : value;
  const fields = Object.entries(value).map(([key, field]) => [key, dropUnsetFields(field)]);
  return Object.fromEntries(fields.filter(([, field]) => field !== undefined));
}

// oxlint-disable-next-line typescript/explicit-function-return-type -- the types are inferred from the schema
function kubeconfigSchema(dir: string) {
  const name = z.string().default("");
  const context = z.object({ cluster: z.string(), user: z.string(), namespace: z.string() }).partial();
  const cluster = z
    .object({
      server: z.string(),
      "certificate-authority": pathSchema(dir),
      "certificate-authority-data": z.string(),
      "insecure-skip-tls-verify": z.boolean(),
      "tls-server-name": z.string(),
      "proxy-url": z.string(),
      "disable-compression": z.boolean(),
      extensions: z.array(z.object({ name, extension: z.unknown().optional() })),
    })
    .partial();
  return z
    .object({
      "current-context": z.string(),
      contexts: z.array(z.object({ name, context: context.optional() })),
      clusters: z.array(z.object({ name, cluster: cluster.optional() })),
      users: z.array(z.object({ name, user: userSchema(dir).optional() })),
    })
    .partial();
}

// oxlint-disable-next-line typescript/explicit-function-return-type -- the types are inferred from the schema
function userSchema(dir: string) {
  const text = z.string().default("");
  return z
    .object({
      "client-certificate": pathSchema(dir),
      "client-certificate-data": z.string(),
      "client-key": pathSchema(dir),
      "client-key-data": z.string(),
      token: z.string(),
      tokenFile: pathSchema(dir),
      username: z.string(),
      password: z.string(),
      as: z.string(),
      "as-uid": z.string(),
      "as-groups": z.array(text),
      "as-user-extra": z.record(z.string(), z.array(text)),
      "auth-provider": z.object({ name: text, config: z.object({ "id-token": z.string().optional() }).optional() }),
      exec: z.object({
        apiVersion: z.string(),
        // A bare name is looked up on PATH.
        command: z.string().transform((command) => (basename(command) === command ? command : resolve(dir, command))),
        args: z.array(text).default([]),
        env: z.array(z.object({ name: z.string(), value: text })).default([]),
        installHint: z.string().optional(),
        provideClusterInfo: z.boolean().optional(),
      }),
    })
    .partial();
}

function pathSchema(dir: string): z.ZodType<string> {
  return z.string().transform((path) => resolve(dir, path));
}

function named<Entry extends { name: string }>(entries: Entry[] | undefined, name: string): Entry | undefined {
  return entries?.find((entry) => entry.name === name);
}

function chooseContext({ contexts = [] }: Kubeconfig): string {
  if (contexts.length === 0) return "It defines no contexts: name another kubeconfig with --kubeconfig.";
  return `Choose one with --context: ${[...new Set(contexts.map(({ name }) => name))].join(", ")}.`;
}

function isCertificate(pem: string): boolean {
  try {
    return Boolean(new X509Certificate(pem));
  } catch {
    return false;
  }
}
