import { execFileSync } from "node:child_process";
import { getEventListeners, once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { PassThrough, pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import type { TLSSocket } from "node:tls";
import { inspect } from "node:util";
import { gzipSync } from "node:zlib";
import { beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { type ConnectOptions, connect } from "../../../src/kube/transport/connect.ts";
import type { Connection, HttpRequest } from "../../../src/kube/transport/connection.ts";
import { type ClientUser, createKubeConfig } from "../../../src/kube/client/official-client.ts";
import { Redactor } from "../../../src/resource/redaction/redactor.ts";
import { findProxy } from "../../../src/kube/config/proxy.ts";

const MINUTE = 60_000;
const GET = { method: "GET", path: "/" };

let pki: Record<"server" | "rotated" | "named" | "alice" | "bob", { cert: string; key: string }>;
let home: string;
let time: number;

beforeAll(() => {
  const dir = mkdtempSync(join(tmpdir(), "kubactor-pki-"));
  const issue = (name: string, names = "DNS:client.test") => {
    const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=${name}`;
    execFileSync("openssl", [...request.split(" "), "-addext", `subjectAltName=${names}`], { cwd: dir, stdio: "pipe" });
    return { cert: readFileSync(join(dir, "cert"), "utf8"), key: readFileSync(join(dir, "key"), "utf8") };
  };
  pki = {
    server: issue("server", "IP:127.0.0.1"),
    rotated: issue("rotated", "IP:127.0.0.1"),
    named: issue("named", "DNS:api.test"),
    alice: issue("alice"),
    bob: issue("bob"),
  };
  return () => rmSync(dir, { recursive: true });
});

beforeEach(() => {
  home = mkdtempSync(join(tmpdir(), "kubactor-home-"));
  time = Date.parse("2030-01-01T00:00:00Z");
  return () => rmSync(home, { recursive: true });
});

const base64 = (value: string) => Buffer.from(value).toString("base64");

function write(path: string, content: string | Buffer, mode?: number) {
  const file = join(home, path);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content, { mode });
  return file;
}

function kubeconfig(cluster: object, user: object = {}, name = "main") {
  return stringify({
    "current-context": name,
    contexts: [{ name, context: { cluster: name, user: name, namespace: `${name}-space` } }],
    clusters: [{ name, cluster }],
    users: [{ name, user }],
  });
}

async function open(options: ConnectOptions = {}) {
  const env = { HOME: home, ...options.env };
  const connection = await connect({ now: () => time, serviceAccountDir: join(home, "account"), ...options, env });
  onTestFinished(() => connection.close());
  return connection;
}

function openAs(cluster: object, user: object = {}, options: ConnectOptions = {}) {
  write(".kube/config", kubeconfig(cluster, user));
  return open(options);
}

async function refusal(attempt: Promise<unknown>) {
  const error = await attempt.then(
    () => expect.unreachable("it was accepted"),
    (reason: Error) => reason,
  );
  expect(error.cause).toBeUndefined();
  expect(error.message).not.toContain("s3cret");
  return error.message;
}

async function listen(server: net.Server) {
  const sockets = new Set<net.Socket>();
  server.on("connection", (socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { port: (server.address() as net.AddressInfo).port, sockets };
}

/** A server that echoes each request, except that it leaves the answer to /hold to the test. */
async function serve(identity: { cert: string; key: string } | "plain" = pki.server) {
  const state = { requests: 0, accepts: (_authorization?: string): boolean => true, held: [] as http.ServerResponse[] };
  const handle: http.RequestListener = (request, response) => {
    state.requests++;
    if (/^\/hold$|\/pods\/held\//.test(request.url!)) return void state.held.push(response);
    const socket = request.socket as TLSSocket;
    const { url, headers, headersDistinct: lists } = request;
    const seen = { url, headers, lists, port: socket.remotePort, name: socket.getPeerCertificate?.().subject?.CN };
    if (url?.endsWith("/log")) response.setHeader("content-type", "text/plain");
    response.statusCode = state.accepts(headers.authorization) ? 200 : 401;
    void text(request).then((body) => response.end(JSON.stringify({ ...seen, body })));
  };
  const server =
    identity === "plain"
      ? http.createServer({ keepAliveTimeout: 0 }, handle)
      : https.createServer({ ...identity, keepAliveTimeout: 0, requestCert: true, rejectUnauthorized: false }, handle);
  const { port, sockets } = await listen(server);
  const present = (next: { cert: string; key: string }) => (server as https.Server).setSecureContext(next);
  const cluster =
    identity === "plain"
      ? { server: `http://127.0.0.1:${port}` }
      : { server: `https://127.0.0.1:${port}`, "certificate-authority-data": base64(identity.cert) };
  return Object.assign(state, { cluster, port, sockets, present });
}

async function echo(connection: Connection, request: Partial<HttpRequest> = {}) {
  const { status, body } = await connection.send({ ...GET, ...request });
  return { status, ...JSON.parse(await text(body)) };
}

const sentToken = async (connection: Connection) => (await echo(connection)).headers.authorization;

const configure = (connection: Connection, user: Partial<ClientUser> = {}) =>
  createKubeConfig(connection, {
    namespace: "home",
    signal: new AbortController().signal,
    secrets: new Redactor(),
    hasLostLease: () => false,
    ...user,
  });

/** Makes a request with the official client, and returns what the server saw of it. */
async function echoOfficially(given: Awaited<ReturnType<typeof configure>>) {
  const { CoreV1Api } = await import("@kubernetes/client-node");
  return JSON.parse(await given.makeApiClient(CoreV1Api).readNamespacedPodLog({ name: "a", namespace: "b" }));
}

/** Starts a request whose answer has begun and stays open. */
async function hold(server: Awaited<ReturnType<typeof serve>>, connection: Connection, request = {}) {
  const sent = connection.send({ method: "GET", path: "/hold", ...request });
  await expect.poll(() => server.held.length).toBe(1);
  const response = server.held.pop()!;
  response.flushHeaders();
  return { response, body: (await sent).body };
}

describe("finding the cluster", () => {
  const at = (port: number) => ({ server: `https://127.0.0.1:${port}` });

  it("prefers the option to KUBECONFIG, that to the home folder, and that to the service account", async () => {
    write("account/token", "t");
    write("account/ca.crt", pki.server.cert);
    const pod = { KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "1" };
    expect(await open({ env: pod })).toMatchObject({ server: "https://[::1]:1", namespace: "default" });
    write(".kube/config", kubeconfig(at(2)));
    expect(await open({ env: pod })).toMatchObject({ ...at(2), namespace: "main-space" });
    const env = { ...pod, KUBECONFIG: write("listed", kubeconfig(at(3))) };
    expect(await open({ env })).toMatchObject(at(3));
    expect(await open({ env, kubeconfig: write("given", kubeconfig(at(4))) })).toMatchObject(at(4));
  });

  it("merges a list, in which the first definition wins and missing files are skipped", async () => {
    const files = [
      join(home, "missing"),
      "",
      write("empty", ""),
      write("a", kubeconfig(at(1))),
      write("b", kubeconfig(at(2))),
      write("c", kubeconfig(at(3), {}, "other")),
    ];
    const env = { KUBECONFIG: files.join(delimiter) };
    expect(await open({ env })).toMatchObject(at(1));
    expect(await open({ env, context: "other" })).toMatchObject({ ...at(3), namespace: "other-space" });
  });

  it("names the next step when there is no cluster", async () => {
    expect(await refusal(open())).toMatch(/--kubeconfig or KUBECONFIG.*kubactor dev/);
  });

  it("does not turn to the home folder when KUBECONFIG names a missing file", async () => {
    const env = { KUBECONFIG: join(home, "typo") };
    expect(await refusal(openAs(at(1), {}, { env }))).toMatch(/Found no cluster.*typo/);
  });

  it("says so when a Pod has no token", async () => {
    const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: "1" };
    expect(await refusal(open({ env }))).toContain("automountServiceAccountToken");
  });

  it("lists the contexts when the chosen one is unknown", async () => {
    expect(await refusal(openAs(at(1), {}, { context: "mian" }))).toMatch(/no context "mian".*: main\./);
  });

  it("refuses a named file that is missing", async () => {
    expect(await refusal(open({ kubeconfig: join(home, "gone") }))).toMatch(/kubeconfig .*gone \(ENOENT\)/);
  });

  const clean = kubeconfig(at(1), { token: "s3cret" });

  it.each([
    ["CRLF", clean.replaceAll("\n", "\r\n")],
    ["a byte-order mark", `\uFEFF${clean}`],
    ["comments", `# first\n${clean.replaceAll("\n", " # note\n")}`],
    ["empty documents", `---\n---\n${clean}---\n`],
    ["fields left null or empty", `${clean}      exec: null\n      client-key: ""\n`],
  ])("reads a file with %s", async (_form, content) => {
    expect(await open({ kubeconfig: write("config", content) })).toMatchObject({ ...at(1), namespace: "main-space" });
  });

  it.each<[string, string | Buffer, RegExp]>([
    ["no current context", clean.replace("current-context: main", ""), /No context is current.*: main\./],
    ["a missing cluster", clean.replace("cluster: main", "cluster: x"), /names the cluster "x"/],
    ["a missing user", clean.replace("user: main", "user: x"), /names the user "x"/],
    ["broken YAML", clean.replace("s3cret", "s3cret: ["), /invalid YAML at line \d+/],
    ["an unknown alias", clean.replace("s3cret", "*s3cret"), /alias/],
    ["a field of the wrong type", clean.replace("s3cret", "[s3cret]"), /users\.0\.user\.token/],
    ["only a token in it", "s3cret", /malformed: top level/],
    ["another encoding", Buffer.from(clean, "utf16le"), /not UTF-8/],
    ["a server with no scheme", kubeconfig({ server: "localhost:6443" }), /no valid server/],
    ["a missing authority", kubeconfig({ ...at(1), "certificate-authority": "ca" }), /authority .*ca \(ENOENT/],
    ["a garbled authority", kubeconfig({ ...at(1), "certificate-authority-data": "abcd" }), /not a PEM/],
    ["a missing certificate", kubeconfig(at(1), { "client-certificate": "me.crt" }), /me\.crt \(ENOENT/],
    ["a key in place of its path", kubeconfig(at(1), { "client-key": "KEY\ns3cret" }), /looks like its content/],
    ["a key with no certificate", kubeconfig(at(1), { "client-key-data": "s3cret" }), /matching pair/],
    ["a token of two lines", kubeconfig(at(1), { token: "s3cret\ns3cret" }), /not one line/],
    ["a retired auth-provider", kubeconfig(at(1), { "auth-provider": { name: "gcp" } }), /"gcp".*exec plugin/],
    ["a bad proxy", kubeconfig({ ...at(1), "proxy-url": "ftp://me:s3cret@127.0.0.1" }), /not a valid proxy/],
  ])("refuses a file with %s, and quotes no secret", async (_fault, content, message) => {
    expect(await refusal(open({ kubeconfig: write("config", content) }))).toMatch(message);
  });

  it("resolves each path against the file that names it", async () => {
    const { cluster } = await serve();
    write("a/ca.crt", pki.server.cert);
    write("b/token", "from-b\n");
    const first = kubeconfig({ server: cluster.server, "certificate-authority": "ca.crt" }).replace(/users:.*/s, "");
    const files = [write("a/config", first), write("b/config", kubeconfig(at(1), { tokenFile: "token" }))];
    expect(await sentToken(await open({ env: { KUBECONFIG: files.join(delimiter) } }))).toBe("Bearer from-b");
  });
});

describe("sending", () => {
  it("opens nothing until the first request, and then reuses its connection", async () => {
    const server = await serve();
    const connection = await openAs(server.cluster);
    const first = await echo(connection);
    expect((await echo(connection)).port).toBe(first.port);
    expect((await echo(connection, { longLived: true })).port).not.toBe(first.port);
    expect([server.requests, server.sockets.size]).toEqual([3, 2]);
  });

  it("sends the token, headers and body under a plain server's path prefix", async () => {
    const { cluster } = await serve("plain");
    const connection = await openAs({ server: `${cluster.server}/k8s/c-1/` }, { token: "t" });
    const request = { method: "DELETE", path: "/api/a%2Fb?x=1", headers: { accept: "a/b" }, body: "żółć" };
    expect(await echo(connection, request)).toMatchObject({
      url: "/k8s/c-1/api/a%2Fb?x=1",
      headers: { accept: "a/b", authorization: "Bearer t", "user-agent": "kubactor" },
      body: "żółć",
    });
  });

  it("trusts an unknown authority only with insecure-skip-tls-verify", async () => {
    const { cluster } = await serve();
    const { server } = cluster;
    await expect((await openAs({ server })).send(GET)).rejects.toMatchObject({ code: "DEPTH_ZERO_SELF_SIGNED_CERT" });
    expect((await echo(await openAs({ server, "insecure-skip-tls-verify": true }))).status).toBe(200);
    expect(await refusal(openAs({ ...cluster, "insecure-skip-tls-verify": true }))).toContain("Remove one");
  });

  it.for(["service account", "kubeconfig"])("follows a rotated authority in the %s at once", async (source) => {
    const server = await serve();
    const trustOnly = (ca: string) =>
      source === "kubeconfig"
        ? write(".kube/config", kubeconfig({ ...server.cluster, "certificate-authority-data": base64(ca) }))
        : write("account/ca.crt", ca);
    write("account/token", "t");
    trustOnly(pki.server.cert);
    const env = { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: String(server.port) };
    const connection = await open({ env });
    const official = await configure(connection);
    server.present(pki.rotated);
    await expect(connection.send(GET)).rejects.toMatchObject({ code: "DEPTH_ZERO_SELF_SIGNED_CERT" });

    trustOnly(pki.rotated.cert);
    expect(await echo(connection, { method: "POST", body: "once" })).toMatchObject({ status: 200, body: "once" });
    expect([server.requests, connection.trust.ca]).toEqual([1, pki.rotated.cert]);
    const options: https.RequestOptions = {};
    await official.applyToHTTPSOptions(options);
    expect(String(options.ca)).toBe(pki.rotated.cert);
  });

  it("stops trusting a removed authority within a minute, but ignores a file that is half written", async () => {
    const { cluster } = await serve();
    write(".kube/ca.crt", pki.server.cert);
    const connection = await openAs({ server: cluster.server, "certificate-authority": "ca.crt" });
    for (const broken of ["", pki.rotated.cert.slice(0, 200)]) {
      write(".kube/ca.crt", broken);
      time += MINUTE;
      expect((await echo(connection)).status).toBe(200);
    }
    write(".kube/ca.crt", pki.rotated.cert);
    time += MINUTE;
    await expect(connection.send(GET)).rejects.toMatchObject({ code: "DEPTH_ZERO_SELF_SIGNED_CERT" });
  });

  it("does not take the authority of a cluster that has the same name and another server", async () => {
    const server = await serve();
    const connection = await openAs(server.cluster);
    server.present(pki.rotated);
    write(".kube/config", kubeconfig((await serve(pki.rotated)).cluster));
    await expect(connection.send(GET)).rejects.toMatchObject({ code: "DEPTH_ZERO_SELF_SIGNED_CERT" });
  });

  it("checks the certificate against tls-server-name", async () => {
    const { cluster } = await serve(pki.named);
    await expect((await openAs(cluster)).send(GET)).rejects.toMatchObject({ code: "ERR_TLS_CERT_ALTNAME_INVALID" });
    expect((await echo(await openAs({ ...cluster, "tls-server-name": "api.test" }))).status).toBe(200);
  });

  it("joins a character that is split between chunks", async () => {
    const server = await serve();
    const { response, body } = await hold(server, await openAs(server.cluster));
    const chunks = body[Symbol.asyncIterator]();
    response.write(Buffer.from("aż").subarray(0, 2));
    expect((await chunks.next()).value).toBe("a");
    response.end(Buffer.from("aż").subarray(2));
    expect((await chunks.next()).value).toBe("ż");
  });

  it("rejects with the signal's reason, before or after the request has left", async () => {
    const server = await serve();
    const connection = await openAs(server.cluster);
    await expect(connection.send({ ...GET, signal: AbortSignal.abort("early") })).rejects.toBe("early");
    const abort = new AbortController();
    const sent = connection.send({ method: "GET", path: "/hold", signal: abort.signal });
    await expect.poll(() => server.requests).toBe(1);
    abort.abort("late");
    await expect(sent).rejects.toBe("late");
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  it("makes an unread body throw after an abort, even if all of it had arrived", async () => {
    const connection = await openAs((await serve()).cluster);
    const abort = new AbortController();
    const { body } = await connection.send({ ...GET, signal: abort.signal });
    abort.abort(new Error("enough"));
    expect((await echo(connection)).status).toBe(200);
    await expect(text(body)).rejects.toThrow("enough");
  });

  it.each(["destroy", "resetAndDestroy"] as const)("makes the body throw when the server calls %s", async (cut) => {
    const server = await serve();
    const { body } = await hold(server, await openAs(server.cluster));
    for (const socket of server.sockets) socket[cut]();
    await expect(text(body)).rejects.toMatchObject({ code: "ECONNRESET" });
  });

  it("leaves no listener on a signal that outlives its request", async () => {
    const { signal } = new AbortController();
    await echo(await openAs((await serve()).cluster), { signal });
    await expect.poll(() => getEventListeners(signal, "abort")).toEqual([]);
  });

  it("serves a watch while the pool is full, and on close ends open and waiting requests alike", async () => {
    const server = await serve("plain");
    const connection = await openAs(server.cluster);
    const sent = Promise.allSettled(Array.from({ length: 70 }, () => connection.send({ ...GET, path: "/hold" })));
    await expect.poll(() => server.held.length).toBe(64);
    expect((await echo(connection, { longLived: true })).status).toBe(200);
    connection.close();
    expect((await sent).filter(({ status }) => status === "rejected")).toHaveLength(70);
    await expect.poll(() => server.sockets.size).toBe(0);
    expect((await echo(connection)).status).toBe(200);
    expect(server.requests).toBe(66);
  });
});

describe("credentials", () => {
  it.each([
    ["basic auth", { username: "me", password: "pw" }, `Basic ${base64("me:pw")}`],
    ["an oidc id-token", { "auth-provider": { name: "oidc", config: { "id-token": "id" } } }, "Bearer id"],
    ["a token before a plugin", { token: "t", exec: { apiVersion: "v1", command: "./absent" } }, "Bearer t"],
  ])("sends %s", async (_kind, user, authorization) => {
    expect(await sentToken(await openAs((await serve()).cluster, user))).toBe(authorization);
  });

  it("impersonates", async () => {
    const user = { as: "eve", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "x.io/y": ["z"] } };
    expect((await echo(await openAs((await serve()).cluster, user))).lists).toMatchObject({
      "impersonate-user": ["eve"],
      "impersonate-uid": ["7"],
      "impersonate-group": ["a", "b"],
      "impersonate-extra-x.io%2fy": ["z"],
    });
  });

  it("reads a token file once a minute, and keeps the last token while the file is empty or gone", async () => {
    const connection = await openAs((await serve()).cluster, { tokenFile: write("token", "one") });
    write("token", "two");
    expect(await sentToken(connection)).toBe("Bearer one");
    for (const change of [() => {}, () => write("token", ""), () => rmSync(join(home, "token"))]) {
      change();
      time += MINUTE;
      expect(await sentToken(connection)).toBe("Bearer two");
    }
    write("token", "three");
    time += MINUTE;
    expect(await sentToken(connection)).toBe("Bearer three");
  });

  it("repeats a request after a 401 once, and only if the credentials changed", async () => {
    const server = await serve();
    const connection = await openAs(server.cluster, { token: "one" });
    server.accepts = () => false;
    expect([(await echo(connection)).status, server.requests]).toEqual([401, 1]);
    write(".kube/config", kubeconfig(server.cluster, { token: "two" }));
    const repeated = await echo(connection, { method: "POST", body: "b" });
    expect(repeated).toMatchObject({ status: 401, body: "b", headers: { authorization: "Bearer two" } });
    expect(server.requests).toBe(3);
  });

  it("stays with its server and user when the kubeconfig moves on", async () => {
    const [server, other] = [await serve(), await serve()];
    const connection = await openAs(server.cluster, { token: "mine" });
    for (const content of [
      kubeconfig(other.cluster, { token: "theirs" }, "other"),
      kubeconfig(other.cluster, { token: "theirs" }),
      kubeconfig(server.cluster, {}),
    ]) {
      write(".kube/config", content);
      time += MINUTE;
      expect(await sentToken(connection)).toBe("Bearer mine");
    }
    expect(other.requests).toBe(0);
  });

  it("presents a certificate given as data", async () => {
    const user = { "client-certificate-data": base64(pki.alice.cert), "client-key-data": base64(pki.alice.key) };
    expect((await echo(await openAs((await serve()).cluster, user))).name).toBe("alice");
  });

  it("sends another's token with none of its own credentials", async () => {
    const certificate = { "client-certificate-data": base64(pki.alice.cert), "client-key-data": base64(pki.alice.key) };
    const connection = await openAs((await serve()).cluster, { ...certificate, as: "eve" });
    expect((await echo(connection)).name).toBe("alice");
    const { name, headers } = await echo(connection, { token: "theirs" });
    expect([name, headers.authorization, headers["impersonate-user"]]).toEqual([undefined, "Bearer theirs", undefined]);
  });

  it("moves to a new certificate once its key is there too, without cutting a watch", async () => {
    const server = await serve();
    const user = { "client-certificate": write("crt", pki.alice.cert), "client-key": write("key", pki.alice.key) };
    const connection = await openAs(server.cluster, user);
    const watch = await hold(server, connection, { longLived: true });
    write("crt", pki.bob.cert);
    time += MINUTE;
    expect((await echo(connection)).name).toBe("alice");
    write("key", pki.bob.key);
    time += MINUTE;
    expect((await echo(connection)).name).toBe("bob");
    watch.response.end("whole");
    expect(await text(watch.body)).toBe("whole");
    await expect.poll(() => server.sockets.size).toBe(1);
  });
});

describe("a credential plugin", () => {
  const apiVersion = "client.authentication.k8s.io/v1";
  const runs = () => readFileSync(join(home, "runs"), "utf8").length;
  const inMinutes = (minutes: number) => new Date(time + minutes * MINUTE).toISOString();

  /** Writes the plugin's script, and returns a user who runs it. */
  function plugin(script: string, settings: object = {}) {
    write(".kube/bin/login", `#!/bin/sh\nprintf x >> "$HOME/runs"\n${script}\n`, 0o755);
    return { exec: { apiVersion, command: "./bin/login", args: ["--key=s3cret"], ...settings } };
  }
  const printing = (status: object) => plugin(`printf %s '${JSON.stringify({ apiVersion, status })}'`);
  const hanging = () => plugin(`echo $$ > "$HOME/pid"\nexec '${process.execPath}' -e 'setInterval(() => {}, 1e6)'`);

  it("gets its arguments, its environment and KUBERNETES_EXEC_INFO", async () => {
    const { cluster } = await serve();
    const script = `printf %s "$KUBERNETES_EXEC_INFO" > "$HOME/info"\nprintf '{"status":{"token":"%s"}}' "$1$A"`;
    const user = plugin(script, { args: ["arg"], env: [{ name: "A", value: "-env" }], provideClusterInfo: true });
    expect(await sentToken(await openAs(cluster, user))).toBe("Bearer arg-env");
    const info = JSON.parse(readFileSync(join(home, "info"), "utf8"));
    expect(info).toEqual({ apiVersion, kind: "ExecCredential", spec: { interactive: false, cluster } });
  });

  it("can give a certificate", async () => {
    const user = printing({ clientCertificateData: pki.bob.cert, clientKeyData: pki.bob.key });
    expect((await echo(await openAs((await serve()).cluster, user))).name).toBe("bob");
  });

  it("runs again only at expiry, once for all waiting requests", async () => {
    const user = printing({ token: "one", expirationTimestamp: inMinutes(5) });
    const connection = await openAs((await serve()).cluster, user);
    printing({ token: "two" });
    time += 4.5 * MINUTE;
    expect(await sentToken(connection)).toBe("Bearer one");
    time += 0.5 * MINUTE;
    const tokens = await Promise.all(Array.from({ length: 10 }, () => sentToken(connection)));
    expect([new Set(tokens), runs()]).toEqual([new Set(["Bearer two"]), 2]);
  });

  it.each([undefined, "2001-01-01T00:00:00Z"])("with the expiry %s runs again only after a 401", async (expiry) => {
    const server = await serve();
    const connection = await openAs(server.cluster, printing({ token: "one", expirationTimestamp: expiry }));
    printing({ token: "two" });
    time += 600 * MINUTE;
    expect(await sentToken(connection)).toBe("Bearer one");
    server.accepts = (authorization) => authorization === "Bearer two";
    const answers = await Promise.all(Array.from({ length: 10 }, () => echo(connection)));
    expect([new Set(answers.map(({ status }) => status)), runs()]).toEqual([new Set([200]), 2]);
  });

  it("is not run for each 401 of a storm", async () => {
    const server = await serve();
    const connection = await openAs(server.cluster, plugin(`printf '{"status":{"token":"%s"}}' $$`));
    server.accepts = () => false;
    for (let i = 0; i < 10; i++) expect((await echo(connection)).status).toBe(401);
    expect(runs()).toBe(2);
    time += 10_000;
    await echo(connection);
    expect(runs()).toBe(3);
  });

  it.each(["expiry", "401"])("that fails after the token's %s is reported, paced and tried again", async (cause) => {
    const server = await serve();
    const connection = await openAs(server.cluster, printing({ token: "one", expirationTimestamp: inMinutes(5) }));
    plugin("exit 3");
    if (cause === "expiry") time += 5 * MINUTE;
    else server.accepts = (authorization) => authorization === "Bearer two";
    const failure = { code: "ERR_CREDENTIALS", message: expect.stringContaining("failed (3)") };
    for (let i = 0; i < 3; i++) await expect(connection.send(GET)).rejects.toMatchObject(failure);
    expect(runs()).toBe(2);
    printing({ token: "two" });
    time += 10_000;
    expect(await sentToken(connection)).toBe("Bearer two");
  });

  it.each([
    ["is missing", "", { command: "./absent", installHint: "Get it.\n" }, /absent was not found\. Get it\.$/],
    ["fails", "echo s3cret; exit 1", {}, /login failed \(1\)/],
    ["prints something else", "echo s3cret", {}, /printed no ExecCredential/],
  ])("that %s is named, with no secret", async (_fault, script, settings, message) => {
    expect(await refusal(openAs((await serve()).cluster, plugin(script, settings)))).toMatch(message);
  });

  it("that hangs is given up", async () => {
    const opening = openAs((await serve()).cluster, hanging(), { pluginTimeoutMs: 100 });
    expect(await refusal(opening)).toContain("gave no answer in 0.1 s");
  });

  it("that hangs holds up no abort, and is killed on close", async () => {
    const user = printing({ token: "one", expirationTimestamp: inMinutes(5) });
    const connection = await openAs((await serve()).cluster, user);
    hanging();
    time += 5 * MINUTE;
    const abort = new AbortController();
    const sent = connection.send({ ...GET, signal: abort.signal });
    const pid = () => (existsSync(join(home, "pid")) ? Number(readFileSync(join(home, "pid"), "utf8")) : 0);
    await expect.poll(pid).toBeGreaterThan(0);
    abort.abort("enough");
    await expect(sent).rejects.toBe("enough");
    connection.close();
    await vi.waitFor(() => expect(() => process.kill(pid(), 0)).toThrow("ESRCH"), 30_000);
  });
});

describe("a proxy", () => {
  const splice = (client: NodeJS.ReadWriteStream, port: number) =>
    pipeline(client, net.connect(port, "127.0.0.1"), client, () => {});

  /** Tunnels every CONNECT to one port on loopback, whatever it asks for. */
  async function tunnel(target: number, status = 200) {
    const seen: (string | undefined)[][] = [];
    const proxy = http.createServer().on("connect", (request, socket) => {
      seen.push([request.url, request.headers["proxy-authorization"]]);
      socket.write(`HTTP/1.1 ${status} Answer\r\n\r\n`);
      if (status === 200) splice(socket, target);
    });
    return { seen, address: `127.0.0.1:${(await listen(proxy)).port}` };
  }

  it.each(["https", "plain"])("in proxy-url carries %s requests in one tunnel, even to loopback", async (kind) => {
    const server = await serve(kind === "plain" ? kind : pki.server);
    const proxy = await tunnel(server.port);
    const connection = await openAs({ ...server.cluster, "proxy-url": `http://me:pw@${proxy.address}` });
    expect([(await echo(connection)).status, (await echo(connection)).status]).toEqual([200, 200]);
    expect(proxy.seen).toEqual([[`127.0.0.1:${server.port}`, `Basic ${base64("me:pw")}`]]);
  });

  it.each(["https", "plain"])("carries the official client's %s requests", async (kind) => {
    const server = await serve(kind === "plain" ? kind : pki.server);
    const proxy = await tunnel(server.port);
    const connection = await openAs(
      { ...server.cluster, "proxy-url": `http://me:pw@${proxy.address}` },
      { token: "t" },
    );
    expect((await echoOfficially(await configure(connection))).headers.authorization).toBe("Bearer t");
    expect(proxy.seen).toEqual([[`127.0.0.1:${server.port}`, `Basic ${base64("me:pw")}`]]);
  });

  it("in HTTPS_PROXY carries requests, and the server's name is still checked", async () => {
    const server = await serve(pki.named);
    const options = { env: { HTTPS_PROXY: (await tunnel(server.port)).address } };
    expect((await echo(await openAs({ ...server.cluster, server: "https://api.test" }, {}, options))).status).toBe(200);
    const misnamed = await openAs({ ...server.cluster, server: "https://other.test" }, {}, options);
    await expect(misnamed.send(GET)).rejects.toMatchObject({ code: "ERR_TLS_CERT_ALTNAME_INVALID" });
  });

  it("that refuses is not mistaken for the server", async () => {
    const server = await serve();
    const { address } = await tunnel(server.port, 404);
    const connection = await openAs({ ...server.cluster, "proxy-url": `http://${address}` });
    await expect(connection.send(GET)).rejects.toThrow("refused a tunnel with status 404");
  });

  it("of the SOCKS5 kind is left to resolve the server's name", async () => {
    const server = await serve(pki.named);
    let asked = "";
    const proxy = net.createServer((socket) =>
      socket.once("data", () => {
        socket.write(Buffer.from([5, 0]));
        socket.once("data", (request) => {
          asked = request.subarray(5, -2).toString();
          socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
          splice(socket, server.port);
        });
      }),
    );
    const proxyUrl = `socks5://127.0.0.1:${(await listen(proxy)).port}`;
    const connection = await openAs({ ...server.cluster, server: "https://api.test", "proxy-url": proxyUrl });
    expect([(await echo(connection)).status, asked]).toEqual([200, "api.test"]);
    asked = "";
    expect([(await echoOfficially(await configure(connection))).headers.host, asked]).toEqual(["api.test", "api.test"]);
  });

  it.each([
    ["https://localhost", "", false],
    ["https://127.0.0.2", "", false],
    ["https://[::1]", "", false],
    ["http://api.test", "", false],
    ["https://api.test", "", true],
    ["https://api.test", "*", false],
    ["https://a.api.test", "other.test, API.test", false],
    ["https://myapi.test", "api.test", true],
    ["https://api.test", ".api.test", true],
    ["https://a.api.test", "*.api.test", false],
    ["https://api.test", "api.test:443", false],
    ["https://api.test:6443", "api.test:443", true],
    ["https://192.0.2.9", "192.0.2.0/24", false],
    ["https://192.0.2.9", "192.0.2.0/30,192.0.2.0/99,2.9", true],
    ["https://[2001:db8::1]", "2001:db8::/32", false],
    ["https://[2001:db8::1]:6443", "[2001:db8::1]:6443", false],
  ])("in https_proxy, for %s with no_proxy=%j, is used: %s", (server, no_proxy, used) => {
    expect(findProxy({ server }, { https_proxy: "proxy.test:3128", no_proxy })?.href).toBe(
      used ? "http://proxy.test:3128/" : undefined,
    );
  });
});

describe("the official client", () => {
  it("follows a token file that is rotated, and tells the redactor of each token", async () => {
    const server = await serve();
    const tokenFile = write("token", "first-s3cret");
    const secrets = new Redactor();
    const config = await configure(
      await openAs({ ...server.cluster, server: `${server.cluster.server}/prefix` }, { tokenFile }),
      { secrets },
    );
    expect(await echoOfficially(config)).toMatchObject({
      url: "/prefix/api/v1/namespaces/b/pods/a/log",
      headers: { authorization: "Bearer first-s3cret" },
    });
    write("token", "second-s3cret");
    time += MINUTE;
    expect((await echoOfficially(config)).headers.authorization).toBe("Bearer second-s3cret");
    expect(secrets.redact("first-s3cret and second-s3cret")).toBe("[hidden] and [hidden]");
    expect(config.exportConfig() + inspect(config, { depth: 9 })).not.toContain("s3cret");
  });

  it("gets a new token from the plugin when the last has expired", async () => {
    const server = await serve();
    const issue = (token: string) =>
      write(
        "credential",
        JSON.stringify({ status: { token, expirationTimestamp: new Date(time + MINUTE).toISOString() } }),
      );
    const exec = { apiVersion: "client.authentication.k8s.io/v1", command: "/bin/cat", args: [issue("first")] };
    const config = await configure(await openAs(server.cluster, { exec }));
    expect((await echoOfficially(config)).headers.authorization).toBe("Bearer first");
    time += MINUTE;
    issue("second");
    expect((await echoOfficially(config)).headers.authorization).toBe("Bearer second");
  });

  it("presents the current client certificate", async () => {
    const server = await serve();
    const use = ({ cert, key }: typeof pki.alice) => ({
      "client-certificate": write("cert", cert),
      "client-key": write("key", key),
    });
    const config = await configure(await openAs(server.cluster, use(pki.alice)));
    expect((await echoOfficially(config)).name).toBe("alice");
    use(pki.bob);
    time += MINUTE;
    expect((await echoOfficially(config)).name).toBe("bob");
  });

  it("checks the server's certificate as the connection does", async () => {
    const { cluster } = await serve(pki.named);
    const ask = async (given: object) => echoOfficially(await configure(await openAs(given)));
    await expect(ask(cluster)).rejects.toMatchObject({ code: "ERR_TLS_CERT_ALTNAME_INVALID" });
    await expect(ask({ server: cluster.server })).rejects.toThrow("self-signed");
    expect(await ask({ ...cluster, "tls-server-name": "api.test" })).toHaveProperty("url");
    expect(await ask({ server: cluster.server, "insecure-skip-tls-verify": true })).toHaveProperty("url");
  });

  it("impersonates, and refuses several groups, which it would send as one", async () => {
    const { cluster } = await serve();
    const ask = async (groups: string[]) =>
      echoOfficially(await configure(await openAs(cluster, { token: "t", as: "ann", "as-groups": groups })));
    expect((await ask(["a"])).headers).toMatchObject({ "impersonate-user": "ann", "impersonate-group": "a" });
    await expect(ask(["a", "b"])).rejects.toThrow("several values for Impersonate-Group");
  });

  it("sends nothing once the Lease is lost", async () => {
    const server = await serve();
    const hasLostLease = vi.fn(() => false);
    const config = await configure(await openAs(server.cluster), { hasLostLease });
    await echoOfficially(config);
    hasLostLease.mockReturnValue(true);
    await expect(echoOfficially(config)).rejects.toThrow("This process has lost its Lease.");
    expect(server.requests).toBe(1);
  });

  it("closes its requests and streams when the task is aborted, and refuses later ones", async () => {
    const { CoreV1Api, Log } = await import("@kubernetes/client-node");
    const server = await serve();
    const task = new AbortController();
    const config = await configure(await openAs(server.cluster), { signal: task.signal });
    await echoOfficially(config);
    await expect.poll(() => getEventListeners(task.signal, "abort")).toEqual([]);
    const output = new PassThrough();
    const following = new Log(config).log("b", "held", "main", output, { follow: true });
    await expect.poll(() => server.held.length).toBe(1);
    server.held[0]!.write("a line");
    await Promise.all([following, once(output, "data")]);
    const unanswered = config.makeApiClient(CoreV1Api).readNamespacedPodLog({ name: "held", namespace: "b" });
    await expect.poll(() => server.held.length).toBe(2);

    task.abort(new Error("The state was left."));
    await expect(unanswered).rejects.toThrow("aborted");
    await expect.poll(() => server.sockets.size).toBe(0);
    await expect(echoOfficially(config)).rejects.toThrow("The state was left.");
  });
});

it.for(["cut", "aborted", "damaged"])("fails to read a compressed answer that is %s", async (fault) => {
  const server = await serve();
  const connection = await openAs(server.cluster);
  const stop = new AbortController();
  const sent = connection.send({ ...GET, path: "/hold", compressible: true, signal: stop.signal });
  await expect.poll(() => server.held).toHaveLength(1);
  const [held] = server.held as [http.ServerResponse];
  held.writeHead(200, { "content-encoding": "gzip" }).write(gzipSync("a list").subarray(0, 12));
  const read = text((await sent).body);
  if (fault === "cut") held.destroy();
  else if (fault === "aborted") stop.abort(new Error("No longer needed."));
  else held.end();
  await expect(read).rejects.toThrow(
    { cut: "aborted", aborted: "No longer needed.", damaged: "unexpected end" }[fault],
  );
});
