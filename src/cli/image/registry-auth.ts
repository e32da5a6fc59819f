import type { IncomingMessage } from "node:http";
import { z } from "zod";
import { findLogin, type Login } from "./docker-login.ts";
import { type HttpRequest, isLoopback, sendRequest } from "./http.ts";
import { parseJson, readDocument } from "./oci.ts";
import { DOCKER_HUB } from "./reference.ts";

export interface AuthOptions {
  env: NodeJS.ProcessEnv;
  /** Pairs of a registry and another host that may be given its login. */
  tokenServers: readonly (readonly [registry: string, host: string])[];
}

export interface Authorization {
  /** The value of the Authorization header, if there is one to try. */
  header: string | undefined;
  /** What to tell the user if the registry still refuses. */
  advice: string;
}

/** The well-known registries whose owners issue tokens on another host. */
const TOKEN_SERVERS = [
  [DOCKER_HUB, "auth.docker.io"],
  ["registry.gitlab.com", "gitlab.com"],
] as const;

const headerValue = z.string().regex(/^[!-~]*$/);
const tokenSchema = z.object({ token: headerValue.optional(), access_token: headerValue.optional() });

/** Throws unless the registry at `home` may send a client on to `url`. Plain HTTP stays within this machine. */
export function checkDestination(url: URL | null, home: URL): URL {
  if (url && isLoopback(url) && !isLoopback(home)) {
    throw new Error(`${home.host} points to ${url.host}, which is on this machine. That address is not used.`);
  }
  if (url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback(url))) return url;
  throw new Error(
    `${home.host} points to ${url?.host ? `${url.protocol}//${url.host}` : "an address"}, which is not HTTPS.`,
  );
}

/** Answers the challenge in a 401 from `registry`, which is served at `home`. */
export async function answerChallenge(
  { registry, home, scopes }: { registry: string; home: URL; scopes: readonly string[] },
  response: IncomingMessage,
  { env, tokenServers }: AuthOptions,
): Promise<Authorization> {
  const login = await findLogin(registry, env);
  const advice = login
    ? `Check that the login for ${registry} in Docker's config is valid, and has rights on this repository.`
    : `Log in with: docker login ${registry}`;
  const challenge = response.headers["www-authenticate"] ?? "";
  if (!/\bBearer\s/i.test(challenge)) return { header: formatBasic(login), advice };
  if (login && "registryToken" in login) return { header: `Bearer ${login.registryToken}`, advice };

  const bearer = challenge.slice(challenge.search(/\bBearer\s/i));
  const read = (name: string): string | undefined =>
    new RegExp(`[\\s,]${name}=(?:"([^"]*)"|([^\\s,]*))`, "i").exec(bearer)?.slice(1).join("");
  const realm = checkDestination(URL.parse(read("realm") ?? ""), home);
  const isTrusted =
    realm.host === home.host ||
    [...TOKEN_SERVERS, ...tokenServers].some(([owner, host]) => owner === registry && host === realm.host);
  const request = buildTokenRequest(realm, read("service"), scopes, isTrusted ? login : undefined);
  const answer = await sendRequest(request, env);
  const { token, access_token } = tokenSchema.safeParse(parseJson(await readDocument(answer))).data ?? {};
  const granted = answer.statusCode === 200 && (token || access_token);
  if (!granted && ![400, 401, 403].includes(answer.statusCode ?? 0)) {
    throw new Error(`${realm.host} gave no token for ${registry}. It answered ${answer.statusCode}.`);
  }
  const withheld = `${registry} asks that its login be sent to ${realm.host}. If you trust that host, add --token-server ${registry}=${realm.host}`;
  return { header: granted ? `Bearer ${granted}` : undefined, advice: login && !isTrusted ? withheld : advice };
}

function formatBasic(login: Login | undefined): string | undefined {
  if (!login || !("password" in login)) return undefined;
  return `Basic ${Buffer.from(`${login.username}:${login.password}`).toString("base64")}`;
}

function buildTokenRequest(
  realm: URL,
  service: string | undefined,
  scopes: readonly string[],
  login: Login | undefined,
): HttpRequest {
  if (login && "identityToken" in login) {
    const grant = { grant_type: "refresh_token", refresh_token: login.identityToken, client_id: "kubactor" };
    const form = Buffer.from(
      String(new URLSearchParams({ ...grant, service: service ?? "", scope: scopes.join(" ") })),
    );
    const headers = { "content-type": "application/x-www-form-urlencoded", "content-length": form.length };
    return { method: "POST", url: realm, headers, body: () => [form] };
  }
  const url = new URL(realm);
  if (service) url.searchParams.set("service", service);
  for (const scope of scopes) url.searchParams.append("scope", scope);
  const authorization = formatBasic(login);
  return { url, headers: authorization ? { authorization } : {} };
}
