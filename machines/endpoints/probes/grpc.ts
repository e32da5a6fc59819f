import { connect, type IncomingHttpHeaders } from "node:http2";
import { connect as connectTcp } from "node:net";
import { withPort } from "../plan/address.ts";
import { encodeCheckRequest, decodeServingStatus } from "./grpc-messages.ts";
import { type Attempt, type SocketRoute, type Socket, Unhealthy } from "./probe.ts";

const LONGEST_READ = 10 * 1024;
const UNIMPLEMENTED = "12";
const HEADERS = {
  ":method": "POST",
  ":path": "/grpc.health.v1.Health/Check",
  "content-type": "application/grpc",
  te: "trailers",
  "user-agent": "kube-probe/kubactor",
};

/**
 * Probes the gRPC health service, with a new connection for each call. It uses HTTP/2 directly, because a gRPC channel
 * would pool connections, reconnect, resolve names and use proxies.
 */
export function probeGrpc(target: Socket, service: string, route: SocketRoute): Attempt {
  const authority = `http://${withPort(target.host, target.port)}`;
  const message = encodeCheckRequest(service);

  return (end) => {
    const fail = (error: Error): void => end(error.cause ?? error);
    const socket = connectTcp(route(target));
    const session = connect(authority, { createConnection: () => socket, settings: { enablePush: false } });
    const chunks: Buffer[] = [];
    let length = 0;
    const conclude = (headers: IncomingHttpHeaders): void => {
      const failure = describeFailure(String(headers["grpc-status"]), Buffer.concat(chunks));
      end(failure && new Unhealthy(failure));
    };
    session
      .on("error", fail)
      .request(HEADERS)
      .on("error", fail)
      // A call that fails at once has its status in the headers.
      .on("response", (headers) => "grpc-status" in headers && conclude(headers))
      .on("data", (chunk: Buffer) => {
        length += chunk.length;
        if (length > LONGEST_READ) fail(new Unhealthy("error: health rpc probe failed: the answer is too long"));
        else chunks.push(chunk);
      })
      // Node may emit the trailers before the last of the data.
      .on("trailers", (trailers: IncomingHttpHeaders) => setImmediate(conclude, trailers))
      .on("close", () => setImmediate(conclude, {}))
      .end(message);
    return () => {
      session.destroy();
      socket.destroy();
    };
  };
}

function describeFailure(code: string, body: Buffer): string | undefined {
  if (code === UNIMPLEMENTED) return "error: this server does not implement the grpc health protocol";
  if (/^[1-9]\d?$/.test(code)) return `error: health rpc probe failed: status ${code}`;
  const status = code === "0" ? decodeServingStatus(body) : undefined;
  if (!status) return "error: health rpc probe failed: no gRPC answer";
  return status === "SERVING" ? undefined : `service unhealthy (responded with "${status}")`;
}
