import { execFileSync } from "node:child_process";
import http from "node:http";
import http2 from "node:http2";
import https from "node:https";
import net from "node:net";
import { networkInterfaces } from "node:os";
import { Worker } from "node:worker_threads";
import { describe, expect, test } from "vitest";
import { parseHealthCheck } from "../../../machines/endpoints/plan/check.ts";
import type { SocketRoute, Socket } from "../../../machines/endpoints/probes/probe.ts";
import { network, sendProbe } from "../../../machines/endpoints/probes/send.ts";
import { MONOTONIC_CLOCK } from "../../../machines/endpoints/probing/clock.ts";
import { BatchedTimers } from "../../../machines/endpoints/probing/batched-timers.ts";
import { grpcServer, listen, udpServer } from "./servers.ts";

const timers = new BatchedTimers(MONOTONIC_CLOCK);
const SUCCESS = { is: "success" };
const SILENT = { is: "silent", failure: "no answer within 0.1s" };
const failure = (text: unknown) => ({ is: "failure", failure: text });

function send({ host, port }: Socket, fields: object, timeout = 30_000, route?: SocketRoute) {
  const check = parseHealthCheck({ protocol: "TCP", port: 1, targetPort: port, ...fields }, true, (...fault) => {
    throw new Error(fault.join(": "));
  });
  return new Promise((resolve) => sendProbe(network(route)({ host, port }, check!.probe!), timeout, timers, resolve));
}

const web = (handler: http.RequestListener, host?: string) => listen(http.createServer(handler), host);
const mute = () => listen(net.createServer((socket) => socket.resume()));
const closed = async () => {
  const server = await mute();
  server.stop();
  return server;
};

describe("TCP", () => {
  const tcp = { tcpSocket: { enable: true } };

  test("an open port is healthy, and the connection is closed again", async () => {
    let ended = 0;
    const server = await listen(net.createServer((socket) => socket.resume().on("close", () => ended++)));
    expect(await send(server, tcp)).toEqual(SUCCESS);
    await expect.poll(() => ended).toBe(1);
  });

  test("a closed port fails", async () => {
    expect(await send(await closed(), tcp)).toEqual(failure("connection refused"));
  });

  test("a server whose backlog is full hangs until the deadline", async ({ onTestFinished }) => {
    // A thread that listens and then blocks, so that it accepts nothing.
    const worker = new Worker(
      `const server = require("node:net").createServer().listen({ host: "127.0.0.1", port: 0, backlog: 1 }, () => {
         require("node:worker_threads").parentPort.postMessage(server.address().port);
         Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
       });`,
      { eval: true },
    );
    onTestFinished(async () => {
      await worker.terminate();
    });
    const port = await new Promise<number>((resolve) => worker.once("message", resolve));
    const outcomes = [];
    for (let count = 0; count < 5; count++) outcomes.push(await send({ host: "127.0.0.1", port }, tcp, 100));
    expect(outcomes.at(-1)).toEqual(SILENT);
  });
});

describe("HTTP", () => {
  test.for([
    [200, SUCCESS],
    [304, SUCCESS],
    [399, SUCCESS],
    [400, failure("HTTP probe failed with statuscode: 400")],
    [503, failure("HTTP probe failed with statuscode: 503")],
  ] as const)("with no scheme given, status %i is %j", async ([status, outcome]) => {
    const server = await web((_, response) => response.writeHead(status).end());
    expect(await send(server, { httpGet: {} })).toEqual(outcome);
  });

  test("the request has the path, the default headers and the given ones", async () => {
    const seen: object[] = [];
    const server = await web(({ url, headers }, response) => (seen.push({ url, ...headers }), response.end()));
    const given = { Host: "db.example.com", Accept: "", "User-Agent": "mine", "X-Role": "a", "x-role": "b" };
    const httpHeaders = Object.entries(given).map(([name, value]) => ({ name, value }));
    await send(server, { httpGet: { path: "health?full=1" } });
    await send(server, { httpGet: { path: "//elsewhere/a b\r\nX: y", httpHeaders } });
    expect(seen).toEqual([
      {
        url: "/health?full=1",
        host: `127.0.0.1:${server.port}`,
        "user-agent": "kube-probe/kubactor",
        accept: "*/*",
        connection: "close",
      },
      {
        url: "//elsewhere/a%20bX:%20y",
        host: "db.example.com",
        "user-agent": "mine",
        "x-role": "a, b",
        connection: "close",
      },
    ]);
  });

  const hasIPv6 = Object.values(networkInterfaces()).some((all) => all?.some(({ address }) => address === "::1"));
  test.runIf(hasIPv6)("an IPv6 host is reached", async () => {
    const server = await web(({ headers }, response) => {
      response.writeHead(headers.host === `[::1]:${server.port}` ? 200 : 400).end();
    }, "::1");
    expect(await send(server, { httpGet: {} })).toEqual(SUCCESS);
  });

  test("HTTPS takes any certificate, and fails on a server with no TLS", async () => {
    const make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other -keyout -";
    const pem = execFileSync("openssl", make.split(" "), { stdio: "pipe" });
    const secure = await listen(https.createServer({ key: pem, cert: pem }, (_, response) => response.end()));
    const probe = { httpGet: { scheme: "HTTPS" } };
    expect(await send(secure, probe)).toEqual(SUCCESS);
    expect(await send(await web(() => {}), probe)).toEqual(failure(expect.stringMatching(/^TLS failed/)));
    expect(await send(await mute(), probe, 100)).toEqual(SILENT);
  });

  test("redirects are followed on the same host only, and not for ever", async () => {
    const paths: string[] = [];
    const server = await web(({ url = "" }, response) => {
      paths.push(url);
      const location = { "/here": "/down", "/away": "http://elsewhere.invalid/", "/loop": "/loop" }[url];
      response.writeHead(location ? 302 : 500, location ? { location } : {}).write("Moved");
      // The body of a redirect that is followed need never end.
      if (url === "/away") response.end();
    });
    const dialled = new Set<string>();
    const get = (path: string) =>
      send(server, { httpGet: { path } }, undefined, ({ host, port }) => {
        dialled.add(`${host}:${port}`);
        return { host: server.host, port: server.port };
      });
    expect(await get("/here")).toEqual(failure("HTTP probe failed with statuscode: 500"));
    expect(await get("/away")).toEqual(SUCCESS);
    expect(await get("/loop")).toEqual(failure("stopped after 10 redirects"));
    expect(paths).toEqual(["/here", "/down", "/away", ...Array(10).fill("/loop")]);
    expect([...dialled]).toEqual([`127.0.0.1:${server.port}`]);
    await expect.poll(() => server.open.size).toBe(0);
  });

  test("an endless body is cut off, and is healthy", async () => {
    const server = await web((_, response) => {
      const more = () => response.write("x".repeat(4096), (error) => error ?? setImmediate(more));
      more();
    });
    expect(await send(server, { httpGet: {} })).toEqual(SUCCESS);
    await expect.poll(() => server.open.size).toBe(0);
  });

  test("silence, before the answer or within it, ends at the deadline and closes the connection", async () => {
    for (const server of [await mute(), await web((_, response) => response.write("begun"))]) {
      expect(await send(server, { httpGet: {} }, 100)).toEqual(SILENT);
      await expect.poll(() => server.open.size).toBe(0);
    }
  });

  test.for([
    ["bare line feeds", "HTTP/1.1 200 OK\nContent-Type: text/plain\n\nup\n"],
    ["a body beyond its length", "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nup and running\r\n"],
    ["long headers", `HTTP/1.1 200 OK\r\nCookie: ${"a".repeat(40_000)}\r\n\r\n`],
  ] as const)("a sloppy 200 is healthy: %s", async ([, answer]) => {
    const server = await listen(net.createServer((socket) => socket.once("data", () => socket.end(answer))));
    expect(await send(server, { httpGet: {} })).toEqual(SUCCESS);
  });

  test.for([
    ["SSH-2.0-private banner\r\n", "the answer is not valid HTTP (HPE_INVALID_CONSTANT)"],
    ["", "connection reset by peer"],
    ["HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "connection reset by peer"],
    ["HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", "HTTP probe failed with statuscode: 101"],
    ["HTTP/1.1 302 Go\r\nLocation: ftp://127.0.0.1/\r\n\r\n", "redirected to a URL that is not HTTP"],
  ] as const)("the answer %j fails, and is not quoted", async ([answer, text]) => {
    const server = await listen(net.createServer((socket) => socket.once("data", () => socket.end(answer))));
    expect(await send(server, { httpGet: {} })).toEqual(failure(text));
  });
});

describe("UDP", () => {
  const udp = (data?: unknown) => ({ udpSocket: { enable: true, data } });

  test("a reply is healthy, whether the data is bytes, text or absent", async () => {
    const received: string[] = [];
    const server = await udpServer((data) => (received.push(data.toString("hex")), "pong"));
    for (const data of [[0, 255], "hé", undefined]) expect(await send(server, udp(data))).toEqual(SUCCESS);
    expect(received).toEqual(["00ff", "68c3a9", ""]);
  });

  test("an empty reply and a closed port fail", async () => {
    const server = await udpServer(() => "");
    expect(await send(server, udp("ping"))).toEqual(failure("not recv any data"));
    await server.stop();
    expect(await send(server, udp("ping"))).toEqual(failure("connection refused"));
  });

  test("silence ends at the deadline", async () => {
    expect(await send(await udpServer(() => undefined), udp("ping"), 100)).toEqual(SILENT);
  });
});

describe("gRPC", () => {
  const grpc = (service?: string) => ({ grpc: { enable: true, service } });

  test("only SERVING is healthy, and no service means the whole server", async () => {
    const long = "é".repeat(200);
    const server = await grpcServer({ "": "SERVING", [long]: "SERVING", down: "NOT_SERVING", odd: "UNKNOWN" });
    expect(
      await Promise.all([undefined, long, "down", "odd", "other"].map((name) => send(server, grpc(name)))),
    ).toEqual([
      SUCCESS,
      SUCCESS,
      failure('service unhealthy (responded with "NOT_SERVING")'),
      failure('service unhealthy (responded with "UNKNOWN")'),
      failure("error: health rpc probe failed: status 5"),
    ]);
  });

  test("a server with no health service, one that is not gRPC and a closed port fail", async () => {
    expect(await send(await grpcServer(), grpc())).toEqual(
      failure("error: this server does not implement the grpc health protocol"),
    );
    const page = await listen(http2.createServer((_, response) => response.end("Hello")));
    expect(await send(page, grpc())).toEqual(failure("error: health rpc probe failed: no gRPC answer"));
    expect(await send(await web(() => {}), grpc())).toEqual(failure(expect.stringContaining("not valid gRPC")));
    expect(await send(await closed(), grpc())).toEqual(failure("connection refused"));
  });

  test("an endless answer is cut off", async () => {
    const server = await listen(
      http2.createServer().on("stream", (stream) => {
        const more = () => stream.write(Buffer.alloc(4096), (error) => error ?? setImmediate(more));
        stream.on("error", () => {}).respond();
        more();
      }),
    );
    expect(await send(server, grpc())).toEqual(failure("error: health rpc probe failed: the answer is too long"));
    await expect.poll(() => server.open.size).toBe(0);
  });

  test("silence, before the handshake or after it, ends at the deadline and closes the connection", async () => {
    for (const server of [await mute(), await listen(http2.createServer(() => {}))]) {
      expect(await send(server, grpc(), 100)).toEqual(SILENT);
      await expect.poll(() => server.open.size).toBe(0);
    }
  });
});

test("a probe that is given up at once leaves no error behind", async () => {
  const [server, udp] = [await mute(), await udpServer(() => undefined)];
  const transport = network();
  const outcomes: unknown[] = [];
  for (const attempt of [
    transport(server, { kind: "tcp" }),
    transport(server, { kind: "http", scheme: "https", path: "/", headers: {} }),
    transport(server, { kind: "grpc", service: "" }),
    transport(udp, { kind: "udp", data: Buffer.alloc(1) }),
  ]) {
    sendProbe(attempt, 10, timers, (outcome) => outcomes.push(outcome))();
  }
  expect(await send(server, { httpGet: {} }, 100)).toEqual(SILENT);
  expect(outcomes).toEqual([]);
});

test("running out of sockets is not the host's failure", async () => {
  const exhausted = () => {
    throw Object.assign(new Error("connect EMFILE"), { code: "EMFILE" });
  };
  expect(await new Promise((resolve) => sendProbe(exhausted, 1000, timers, resolve))).toEqual({
    is: "unsent",
    failure: "too many open files",
  });
});
