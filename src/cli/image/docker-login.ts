import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { z } from "zod";
import { parseJson } from "./oci.ts";
import { DOCKER_HUB, normalizeRegistry } from "./reference.ts";

export type Login = { username: string; password: string } | { identityToken: string } | { registryToken: string };

const HELPER_TIMEOUT = 120_000;
/** The name under which Docker stores its login for Docker Hub. */
const DOCKER_HUB_SERVER = "https://index.docker.io/v1/";

const text = z.string().optional();
const helperName = z.string().regex(/^[\w.-]*$/);
const configSchema = z.object({
  auths: z
    .record(
      z.string(),
      z.object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text }),
    )
    .nullish(),
  credHelpers: z.record(z.string(), helperName).nullish(),
  credsStore: helperName.nullish(),
});
const helperAnswerSchema = z.object({ Username: z.string(), Secret: z.string() });

/** Finds the login that Docker would use for exactly this host and port. No error quotes a secret. */
export async function findLogin(registry: string, env: NodeJS.ProcessEnv): Promise<Login | undefined> {
  const file = join(env.DOCKER_CONFIG || join(homedir(), ".docker"), "config.json");
  if (!existsSync(file)) return undefined;
  const config = configSchema.safeParse(parseJson(readFileSync(file, "utf8").trim() || "{}")).data;
  if (!config) throw new Error(`${file} is not a valid Docker config. Repair it, or remove it and log in again.`);

  const helper = findEntry(config.credHelpers, registry) ?? config.credsStore;
  const stored = helper ? await askHelper(helper, registry, env) : undefined;
  const entry = findEntry(config.auths, registry);
  if (stored || !entry) return stored;
  if (entry.registrytoken) return { registryToken: entry.registrytoken };
  if (entry.identitytoken) return { identityToken: entry.identitytoken };
  const decoded = Buffer.from(entry.auth ?? "", "base64").toString();
  const [, username = entry.username, password = entry.password] = /^([^:]*):(.*)$/s.exec(decoded) ?? [];
  return username && password ? { username, password } : undefined;
}

/** A key is a host, or in older files a URL. */
function findEntry<T>(entries: Record<string, T> | null | undefined, registry: string): T | undefined {
  const toRegistry = (key: string): string => normalizeRegistry(key.replace(/^https?:\/\//, "").replace(/\/.*/, ""));
  const matching = Object.entries(entries ?? {}).filter(([key]) => toRegistry(key) === registry);
  return (matching.find(([key]) => key === registry) ?? matching[0])?.[1];
}

async function askHelper(helper: string, registry: string, env: NodeJS.ProcessEnv): Promise<Login | undefined> {
  const program = `docker-credential-${helper}`;
  const running = promisify(execFile)(program, ["get"], { env, timeout: HELPER_TIMEOUT });
  running.child.stdin?.on("error", () => {}).end(registry === DOCKER_HUB ? DOCKER_HUB_SERVER : registry);
  const { stdout, code } = await running.then(
    (result) => ({ ...result, code: 0 }),
    (error: { stdout?: string; code: unknown }) => error,
  );
  if (code === "ENOENT") throw new Error(`Docker's config names the helper ${program}, which is not on PATH.`);
  if (code !== 0 && stdout?.includes("credentials not found")) return undefined;
  const answer = code === 0 ? helperAnswerSchema.safeParse(parseJson(stdout ?? "")).data : undefined;
  if (!answer) throw new Error(`${program} gave no login for ${registry}. Log in to that registry again.`);
  const { Username: username, Secret: password } = answer;
  if (!password) return undefined;
  return username === "<token>" ? { identityToken: password } : { username, password };
}
