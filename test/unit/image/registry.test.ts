import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { readBases } from "../../../src/cli/image/base.ts";
import { buildImage, packLayer } from "../../../src/cli/image/build-image.ts";
import { findLogin } from "../../../src/cli/image/docker-login.ts";
import { formatReference, parseReference } from "../../../src/cli/image/reference.ts";
import { checkDestination } from "../../../src/cli/image/registry-auth.ts";
import { openRegistryImage, pushImage } from "../../../src/cli/image/registry.ts";
import { createLoopbackIdentity } from "../../../src/kube/transport/self-signed.ts";
import { digestOf, writeLayout } from "../../support/images/layout.ts";
import { emptyFolder } from "../../support/project.ts";

const BASIC = `Basic ${btoa("me:secret")}`;
const SETTINGS = { args: ["run"], created: new Date(0) };
const LAYER = packLayer(new Map([["/app/a", { content: Buffer.from("a"), isExecutable: false }]]));

type Handler = (request: IncomingMessage, response: ServerResponse, body: Buffer) => unknown;

async function serve(handle: Handler, tls?: https.ServerOptions) {
  const requests: { line: string; authorization?: string; body: string }[] = [];
  const server = tls ? https.createServer(tls) : createServer();
  server.on("request", (request: IncomingMessage, response: ServerResponse) => {
    buffer(request).then(
      (body) => {
        const line = `${request.method} ${decodeURIComponent(request.url!)}`;
        requests.push({ line, authorization: request.headers.authorization, body: String(body) });
        handle(request, response, body);
      },
      () => {},
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { host, requests, logins: () => [...new Set(requests.flatMap(({ authorization }) => authorization ?? []))] };
}

/** A registry that holds the image `base`. `intercept` may answer a request in its place. */
async function startRegistry(
  intercept: Handler = () => false,
  bases?: Parameters<typeof writeLayout>[1],
  tls?: https.ServerOptions,
) {
  const { root, blobs } = writeLayout(emptyFolder(), bases);
  const stored = new Map([...blobs].map(([digest, content]) => [`base/${digest}`, content]));
  stored.set("base/latest", blobs.get(root.digest)!);
  const server = await serve((request, response, body) => {
    if (intercept(request, response, body)) return;
    const { pathname, searchParams } = new URL(request.url!, "http://registry");
    const [, , repository, , name] = pathname.split("/");
    const mount = searchParams.get("mount");
    if (request.method === "PUT" || mount) {
      const content = mount ? stored.get(`${searchParams.get("from")}/${mount}`)! : body;
      stored.set(`${repository}/${mount ?? searchParams.get("digest") ?? name}`, content);
      return response.writeHead(201).end();
    }
    if (request.method === "POST") return response.writeHead(202, { location: "1?state=a%2Bb" }).end();
    const content = stored.get(`${repository}/${name}`);
    return response.writeHead(content ? 200 : 404).end(content ?? '{"errors":[{"message":"manifest unknown"}]}');
  }, tls);
  return { ...server, stored, blobs, root };
}

function configure(config: object | string) {
  const folder = emptyFolder();
  writeFileSync(join(folder, "config.json"), typeof config === "string" ? config : JSON.stringify(config));
  return { DOCKER_CONFIG: folder, PATH: folder };
}

const loginFor = (host: string) => configure({ auths: { [host]: { auth: btoa("me:secret") } } });

async function copy(
  from: string,
  to: string,
  env = configure({}),
  tokenServers: [string, string][] = [],
  platforms?: string[],
) {
  const source = openRegistryImage(parseReference(from, "--base"), { env, tokenServers });
  const image = buildImage(await readBases(source, platforms), LAYER, SETTINGS);
  await pushImage(image, parseReference(to, "--tag"), { env, tokenServers });
  return image;
}

const demand =
  (authorization: string, challenge: () => string): Handler =>
  (request, response) =>
    request.headers.authorization !== authorization &&
    response.writeHead(401, { "www-authenticate": challenge() }).end();

describe("pushing", () => {
  test("copies the base's layers once, and moves the tag last", async () => {
    const [source, target] = await Promise.all([startRegistry(), startRegistry()]);
    const image = await copy(`${source.host}/base`, `${target.host}/app:1`);
    for (const { descriptor } of image.blobs) {
      expect(digestOf(target.stored.get(`app/${descriptor.digest}`)!)).toBe(descriptor.digest);
    }
    expect(target.requests.at(-1)!.line).toBe("PUT /v2/app/manifests/1");
    expect(target.requests[2]!.line).toMatch(/^PUT \/v2\/app\/blobs\/uploads\/1\?state=a\+b&digest=sha256:/);

    target.requests.length = source.requests.length = 0;
    await copy(`${source.host}/base`, `${target.host}/app:2`);
    expect(target.requests.map(({ line }) => line.split(" ")[0])).toEqual(["HEAD", "HEAD", "HEAD", "PUT"]);
    expect(source.requests).toHaveLength(2);
  });

  test("mounts the layers of a base in the same registry", async () => {
    const { host, requests, stored } = await startRegistry();
    const { digest } = (await copy(`${host}/base`, `${host}/app`)).blobs[0]!.descriptor;
    expect(stored.has(`app/${digest}`)).toBe(true);
    expect(requests.map(({ line }) => line)).not.toContain(`GET /v2/base/blobs/${digest}`);
  });

  test("makes an index of the default platforms, or an image for the one that is asked for", async () => {
    const bases = ["s390x", "arm64", "amd64"].map((architecture) => ({ architecture }));
    const { host, stored } = await startRegistry(undefined, bases);
    await copy(`${host}/base`, `${host}/app`);
    const { manifests } = JSON.parse(String(stored.get("app/latest")));
    expect(manifests.map(({ platform }: any) => platform.architecture)).toEqual(["amd64", "arm64"]);
    for (const { digest } of manifests) expect(digestOf(stored.get(`app/${digest}`)!)).toBe(digest);

    const copyFor = (platform: string) => copy(`${host}/base`, `${host}/app`, undefined, [], [platform]);
    expect((await copyFor("linux/s390x")).root.descriptor.platform).toEqual({ os: "linux", architecture: "s390x" });
    await expect(copyFor("linux/riscv64")).rejects.toThrow(
      "no image for linux/riscv64. It has: linux/s390x, linux/arm64, linux/amd64.",
    );
  });

  test("uses HTTPS where there is a certificate, and stops if that is not trusted", async () => {
    const identity = await createLoopbackIdentity();
    const { host, stored, requests } = await startRegistry(
      demand(BASIC, () => "Basic"),
      undefined,
      identity,
    );
    const push = () => copy(`${host}/base`, `${host}/app`, loginFor(host));
    await expect(push()).rejects.toThrow(/^Cannot reach .*certificate/);
    expect(requests).toEqual([]);
    https.globalAgent.options.ca = identity.cert;
    onTestFinished(() => {
      delete https.globalAgent.options.ca;
    });
    await push();
    expect(stored.has("app/latest")).toBe(true);
  });

  test("repeats an upload after a passing failure", async () => {
    let failures = 0;
    const { host, stored } = await startRegistry(
      ({ method }, response) => method === "PUT" && failures++ === 0 && response.writeHead(503).end(),
    );
    await copy(`${host}/base`, `${host}/app`);
    expect(stored.get(`app/${LAYER.descriptor.digest}`)).toEqual(LAYER.content);
  });

  test("refuses a base that is missing, or is not what its digest says", async () => {
    const [source, target] = await Promise.all([startRegistry(), startRegistry()]);
    const copyOf = (name: string) => copy(`${source.host}/${name}`, `${target.host}/app`);
    await expect(copyOf("none")).rejects.toThrow(/Cannot pull .*\/none: .* answered 404 \(manifest unknown\)\./);
    source.stored.set(`base/${digestOf(Buffer.alloc(1024))}`, Buffer.alloc(1024, 1));
    await expect(copyOf("base")).rejects.toThrow("The base is damaged");
    source.stored.set(`base/${source.root.digest}`, Buffer.from("{}"));
    await expect(copyOf(`base@${source.root.digest}`)).rejects.toThrow("The base is damaged");
    source.stored.set("base/latest", Buffer.alloc(5e6));
    await expect(copyOf("base")).rejects.toThrow("over 4 MiB");
    expect([...target.stored.keys()].filter((key) => key.startsWith("app/"))).toEqual([]);
  });
});

describe("a login", () => {
  test("goes to its registry, and not to the base's, nor to where a redirect or an upload leads", async () => {
    const storage = await serve((request, response) =>
      response.writeHead(request.method === "PUT" ? 201 : 200).end(target.blobs.get(request.url!.slice(1))),
    );
    const target = await startRegistry((request, response, body) => {
      if (demand(BASIC, () => 'Basic realm="a"')(request, response, body)) return true;
      const isDownload = request.method === "GET" && request.url!.includes("/blobs/");
      const location = `http://${storage.host}/${request.url!.split("/").at(-1)}`;
      return (
        (isDownload || request.method === "POST") && response.writeHead(isDownload ? 307 : 202, { location }).end()
      );
    });
    await copy(`${target.host}/base`, `${target.host}/app`, loginFor(target.host));
    expect(new Set(storage.requests.map(({ line }) => line.slice(0, 3)))).toEqual(new Set(["GET", "PUT"]));
    expect([target.logins(), storage.logins()]).toEqual([[BASIC], []]);

    const other = await startRegistry(demand(BASIC, () => 'Basic realm="a"'));
    await expect(copy(`${other.host}/base`, `${target.host}/app`, loginFor(target.host))).rejects.toThrow(
      `answered 401. Log in with: docker login ${other.host}`,
    );
    expect(other.logins()).toEqual([]);
  });

  test("goes to a token server on another host only if the user has named it for that registry", async () => {
    const tokens = await serve(({ headers }, response) =>
      response.end(JSON.stringify({ token: headers.authorization === BASIC ? "member" : "guest" })),
    );
    const { host } = await startRegistry(
      demand("Bearer member", () => `Bearer realm="http://${tokens.host}/t",service="s"`),
    );
    const copyWith = (owner: string) => copy(`${host}/base`, `${host}/app`, loginFor(host), [[owner, tokens.host]]);
    await expect(copyWith("other.example.com")).rejects.toThrow(`add --token-server ${host}=${tokens.host}`);
    expect(tokens.logins()).toEqual([]);
    await copyWith(host);
    expect(tokens.requests.at(-1)!.line).toBe(
      "GET /t?service=s&scope=repository:app:pull,push&scope=repository:base:pull",
    );
  });

  test("that is an identity token is exchanged at the registry, again when the access token has expired", async () => {
    let accepted = "a";
    const registry: Awaited<ReturnType<typeof startRegistry>> = await startRegistry((request, response, body) => {
      if (request.url === "/token") return response.end(JSON.stringify({ access_token: accepted }));
      if (request.method === "PUT") accepted = "b";
      return demand(`Bearer ${accepted}`, () => `Bearer realm="http://${registry.host}/token"`)(
        request,
        response,
        body,
      );
    });
    const { host, requests, stored } = registry;
    await copy(`${host}/base`, `${host}/app`, configure({ auths: { [host]: { identitytoken: "refresh" } } }));
    expect(requests.find(({ line }) => line === "POST /token")!.body).toContain("refresh_token=refresh&");
    expect(registry.logins()).toEqual(["Bearer a", "Bearer b"]);
    expect(stored.get(`app/${LAYER.descriptor.digest}`)).toEqual(LAYER.content);
  });

  test.for([
    ["http://auth.example.com/", "https://registry.example.com", "not HTTPS"],
    ["http://registry.example.com/", "https://registry.example.com", "not HTTPS"],
    ["http://127.0.0.1.example.com/", "http://127.0.0.1:5000", "not HTTPS"],
    ["https://localhost/", "https://registry.example.com", "on this machine"],
    ["file:///a", "http://127.0.0.1:5000", "not HTTPS"],
  ])("cannot be led to %s by %s", ([url, home, reason]) => {
    expect(() => checkDestination(new URL(url!), new URL(home!))).toThrow(reason);
  });

  test("is found for exactly its host and port", async () => {
    const auth = btoa("me:a:b");
    const env = configure({ auths: { "https://index.docker.io/v1/": { auth }, "a.example.com:5000": { auth } } });
    const login = { username: "me", password: "a:b" };
    const hosts = ["docker.io", "a.example.com:5000", "a.example.com", "example.com:5000"];
    expect(await Promise.all(hosts.map((host) => findLogin(host, env)))).toEqual([login, login, undefined, undefined]);
  });

  test("comes from a credential helper, and no error quotes one", async () => {
    const env = configure({ credsStore: "all", credHelpers: { "b.example.com": "broken", "c.example.com": "absent" } });
    const addHelper = (name: string, script: string) =>
      writeFileSync(join(env.PATH, `docker-credential-${name}`), `#!/bin/sh\nread host\n${script}`, { mode: 0o755 });
    addHelper(
      "all",
      `[ "$1 $host" = "get a.example.com" ] && echo '{"Username":"me","Secret":"secret"}' && exit
      echo credentials not found in native keychain; exit 1`,
    );
    addHelper("broken", `echo '{"Secret": hunter2'`);
    expect(await findLogin("a.example.com", env)).toEqual({ username: "me", password: "secret" });
    expect(await findLogin("d.example.com", env)).toBeUndefined();
    await expect(findLogin("b.example.com", env)).rejects.toThrow(
      /^docker-credential-broken gave no login for b.example.com. Log in to that registry again.$/,
    );
    await expect(findLogin("c.example.com", env)).rejects.toThrow("docker-credential-absent, which is not on PATH");
    await expect(findLogin("a.example.com", configure('{"auths": hunter2'))).rejects.toThrow(
      /^\S+ is not a valid Docker config. Repair it, or remove it and log in again.$/,
    );
  });
});

describe("a reference", () => {
  test.for([
    ["node:22", "docker.io/library/node:22"],
    ["index.docker.io/me/app", "docker.io/me/app"],
    ["localhost/app", "localhost/app"],
    [`[::1]:5000/a/b_c:V1@sha256:${"0".repeat(64)}`, `[::1]:5000/a/b_c:V1@sha256:${"0".repeat(64)}`],
  ])("%s is read as by Docker", ([text, full]) => {
    expect(formatReference(parseReference(text!, "--tag"))).toBe(full);
  });

  test.for([
    "",
    "App",
    "a b",
    "a:",
    "https://a.example.com/b",
    "a.example.com/../b",
    "me@a.example.com/b",
    "a.b:99999/c",
  ])("%j is refused", (text) => {
    expect(() => parseReference(text, "--tag")).toThrow("--tag must name an image");
  });
});
