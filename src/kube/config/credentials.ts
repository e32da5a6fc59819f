import { type ExecFileException, execFile } from "node:child_process";
import { createSecureContext } from "node:tls";
import { isDeepStrictEqual, promisify } from "node:util";
import { z } from "zod";
import {
  type KubeconfigCluster,
  readPem,
  readText,
  type ResolvedKubeconfig,
  type KubeconfigUser,
} from "./kubeconfig.ts";

/** What a request presents to the server. Credentials that have not changed stay the same object. */
export interface Credentials {
  headers: Record<string, string | string[]>;
  cert?: string;
  key?: string;
}

export interface CredentialOptions {
  env: NodeJS.ProcessEnv;
  now: () => number;
  pluginTimeoutMs: number;
}

type Plugin = NonNullable<KubeconfigUser["exec"]>;

/** The token or certificate that a user entry or a plugin gives. */
interface AuthMaterial {
  authorization?: string;
  cert?: string;
  key?: string;
  expiresAt?: number;
}

const REREAD_MS = 60_000;
/** The wait after a failed read, and the least time between two plugin runs that a 401 causes. */
const PAUSE_MS = 10_000;

const pluginOutput = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().transform(Date.parse).pipe(z.number()).nullish(),
  }),
});

/**
 * Keeps one user's credentials fresh. It has no timer: a request that finds them a minute old, or expired, reads them
 * again, and concurrent requests share that read. Its errors have the code `ERR_CREDENTIALS`.
 */
export class CredentialStore {
  readonly #target: ResolvedKubeconfig;
  readonly #options: CredentialOptions;
  #last?: { credentials: Credentials; material: AuthMaterial; plugin?: Plugin };
  #failure?: Error;
  #reading?: { done: Promise<void>; abort: AbortController };
  #readAgainAt = 0;
  #rerunAllowedAt = 0;

  constructor(target: ResolvedKubeconfig, options: CredentialOptions) {
    this.#target = target;
    this.#options = options;
  }

  /** The credentials to send. If reading them again fails, the last good ones serve until they expire. */
  async current(): Promise<Credentials> {
    if (this.#options.now() >= this.#readAgainAt) await this.#refresh(false);
    if (!this.#last || (this.#failure && this.#expired())) throw this.#failure;
    return this.#last.credentials;
  }

  /** The credentials to send after a 401: `refused` itself if there are no others. Rejects if they cannot be read. */
  async renew(refused: Credentials): Promise<Credentials> {
    // A read that began before the 401 may have missed the new credentials, so it does not count as the renewal.
    await this.#reading?.done;
    if (this.#last?.credentials === refused) {
      await this.#refresh(true);
      if (this.#failure) throw this.#failure;
    }
    return this.current();
  }

  /** Kills a running plugin. */
  interrupt(): void {
    this.#reading?.abort.abort();
  }

  #expired(): boolean {
    return this.#options.now() >= (this.#last?.material.expiresAt ?? Infinity);
  }

  #refresh(refused: boolean): Promise<void> {
    if (!this.#reading) {
      const abort = new AbortController();
      const done = this.#read(refused, abort.signal)
        .catch((error: Error) => {
          this.#failure = Object.assign(error, { code: "ERR_CREDENTIALS" });
          this.#readAgainAt = this.#rerunAllowedAt = this.#options.now() + PAUSE_MS;
        })
        .finally(() => {
          this.#reading = undefined;
        });
      this.#reading = { done, abort };
    }
    return this.#reading.done;
  }

  async #read(refused: boolean, signal: AbortSignal): Promise<void> {
    const { now } = this.#options;
    const last = this.#last;
    const user = await this.#target.readUser();
    let material = await readAuthMaterial(user);
    // As in kubectl, credentials in the entry itself come before its plugin.
    const plugin = isEmpty(material) ? user.exec : undefined;
    if (plugin) {
      const cached = isDeepStrictEqual(plugin, last?.plugin) ? last?.material : undefined;
      if (cached && refused && now() < this.#rerunAllowedAt) return;
      if (cached && !refused && !this.#expired()) material = cached;
      else material = await runPlugin(plugin, this.#target.cluster, this.#options, signal);
      if (refused) this.#rerunAllowedAt = now() + PAUSE_MS;
    }
    // Otherwise, reading a half-written kubeconfig would make the process anonymous.
    if (isEmpty(material) && last && !isEmpty(last.material)) {
      throw new Error("The kubeconfig's user no longer has credentials. Log in to the cluster again.");
    }
    const next = toCredentials(material, user);
    const credentials = last && isDeepStrictEqual(next, last.credentials) ? last.credentials : next;
    this.#last = { credentials, material, plugin };
    this.#failure = undefined;
    this.#readAgainAt = Math.min(now() + REREAD_MS, material.expiresAt ?? Infinity);
  }
}

function isEmpty({ authorization, cert, key }: AuthMaterial): boolean {
  return authorization === undefined && cert === undefined && key === undefined;
}

async function readAuthMaterial(user: KubeconfigUser): Promise<AuthMaterial> {
  return {
    authorization: await readAuthorization(user),
    cert: await readPem(user["client-certificate-data"], user["client-certificate"], "client certificate"),
    key: await readPem(user["client-key-data"], user["client-key"], "client key"),
  };
}

async function readAuthorization(user: KubeconfigUser): Promise<string | undefined> {
  if (user.tokenFile) return toBearerHeader(await readText(user.tokenFile, "token file"), `in ${user.tokenFile}`);
  if (user.token) return toBearerHeader(user.token, "in the kubeconfig");
  if (user.username) return `Basic ${Buffer.from(`${user.username}:${user.password ?? ""}`).toString("base64")}`;
  const provider = user["auth-provider"];
  if (!provider) return undefined;
  // Refreshing is left to kubectl, which writes the new token to the kubeconfig.
  if (provider.name === "oidc") return toBearerHeader(provider.config?.["id-token"] ?? "", "of the oidc auth-provider");
  throw new Error(`The auth-provider "${provider.name}" is not supported. Use that provider's exec plugin instead.`);
}

function toBearerHeader(text: string, where: string): string {
  const token = text.trim();
  if (/^[ -~]+$/.test(token)) return `Bearer ${token}`;
  throw new Error(`The token ${where} is empty, or is not one line of ASCII. Get a new token.`);
}

function toCredentials({ authorization, cert, key }: AuthMaterial, user: KubeconfigUser): Credentials {
  // A rotation replaces two files, so a read between the two writes finds a pair that does not match.
  if ((cert !== undefined || key !== undefined) && !isKeyPair(cert, key)) {
    throw new Error("The client certificate and key are not a matching pair in PEM. Check that both are set.");
  }
  const headers: Credentials["headers"] = {};
  if (authorization) headers.Authorization = authorization;
  if (user.as) headers["Impersonate-User"] = user.as;
  if (user["as-uid"]) headers["Impersonate-Uid"] = user["as-uid"];
  if (user["as-groups"]) headers["Impersonate-Group"] = user["as-groups"];
  for (const [name, values] of Object.entries(user["as-user-extra"] ?? {})) {
    headers[`Impersonate-Extra-${encodeURIComponent(name)}`] = values;
  }
  return { headers, cert, key };
}

function isKeyPair(cert: string | undefined, key: string | undefined): boolean {
  try {
    return Boolean(cert && key && createSecureContext({ cert, key }));
  } catch {
    return false;
  }
}

/**
 * Runs a credential plugin. Errors never quote its arguments or output, which may hold secrets. Its stderr goes to
 * ours.
 */
async function runPlugin(
  plugin: Plugin,
  cluster: KubeconfigCluster,
  { env, now, pluginTimeoutMs }: CredentialOptions,
  signal: AbortSignal,
): Promise<AuthMaterial> {
  const subject = `The credential plugin ${plugin.command}`;
  const run = promisify(execFile)(plugin.command, plugin.args, {
    env: {
      ...env,
      ...Object.fromEntries(plugin.env.map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: buildExecInfo(plugin, cluster),
    },
    timeout: pluginTimeoutMs,
    killSignal: "SIGKILL",
    signal,
  });
  run.child.stdin?.end();
  run.child.stderr?.on("data", (text: string) => process.stderr.write(text));
  const { stdout } = await run.catch(({ code, killed, signal: killedBy }: ExecFileException) => {
    if (signal.aborted) throw new Error(`${subject} was stopped, because the connection was closed.`);
    if (code === "ENOENT") {
      throw new Error(`${subject} was not found. ${plugin.installHint?.trim() ?? "Install it, or add it to PATH."}`);
    }
    const problem = killed ? `gave no answer in ${pluginTimeoutMs / 1000} s` : `failed (${code ?? killedBy})`;
    throw new Error(`${subject} ${problem}. Run it in a terminal to see why; you may need to log in again.`);
  });
  const status = parseStatus(stdout);
  if (!status?.token && !status?.clientCertificateData) {
    throw new Error(`${subject} printed no ExecCredential with a token or certificate. Check its args.`);
  }
  const expiresAt = status.expirationTimestamp ?? 0;
  return {
    authorization: status.token ? toBearerHeader(status.token, `from ${plugin.command}`) : undefined,
    cert: status.clientCertificateData || undefined,
    key: status.clientKeyData || undefined,
    // An expiry already past (a wrong clock) would rerun the plugin for every request, so a 401 decides instead.
    expiresAt: expiresAt > now() ? expiresAt : undefined,
  };
}

function buildExecInfo({ apiVersion, provideClusterInfo }: Plugin, cluster: KubeconfigCluster): string {
  const info = {
    server: cluster.server,
    "certificate-authority-data": cluster.ca && Buffer.from(cluster.ca).toString("base64"),
    "insecure-skip-tls-verify": cluster.insecure,
    "tls-server-name": cluster.tlsServerName,
    "proxy-url": cluster.proxyUrl,
    config: cluster.pluginConfig,
  };
  const spec = { interactive: false, cluster: provideClusterInfo ? info : undefined };
  return JSON.stringify({ apiVersion, kind: "ExecCredential", spec });
}

function parseStatus(stdout: string): z.infer<typeof pluginOutput>["status"] | undefined {
  try {
    return pluginOutput.parse(JSON.parse(stdout)).status;
  } catch {
    return undefined;
  }
}
