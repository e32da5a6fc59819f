import { createSocket } from "node:dgram";
import { once } from "node:events";
import type { AddressInfo, Server, Socket } from "node:net";
import * as grpc from "@grpc/grpc-js";
import { HealthImplementation, type ServingStatusMap } from "grpc-health-check";
import { onTestFinished } from "vitest";

/** Serves on loopback until the test ends. */
export async function listen(server: Server, host = "127.0.0.1") {
  const open = new Set<Socket>();
  server.on("connection", (socket: Socket) => {
    open.add(socket.on("error", () => {}).on("close", () => open.delete(socket)));
  });
  await once(server.listen(0, host), "listening");
  const { port } = server.address() as AddressInfo;
  const stop = () => {
    server.close();
    for (const socket of open) socket.destroy();
  };
  onTestFinished(stop);
  return { host, port, open, stop, resume: () => once(server.listen(port, host), "listening") };
}

export async function udpServer(replyTo: (data: Buffer) => string | undefined) {
  const socket = createSocket("udp4").on("message", (data, from) => {
    const reply = replyTo(data);
    if (reply !== undefined) socket.send(reply, from.port, from.address);
  });
  await once(socket.bind(0, "127.0.0.1"), "listening");
  let stopped: Promise<unknown> | undefined;
  const stop = async () => {
    await (stopped ??= once(socket.close(), "close"));
  };
  onTestFinished(stop);
  return { host: "127.0.0.1", port: socket.address().port, stop };
}

/** The reference implementation. With no statuses, it has no health service. */
export async function grpcServer(statuses?: ServingStatusMap) {
  const server = new grpc.Server();
  const health = new HealthImplementation(statuses);
  if (statuses) health.addToServer(server);
  const port = await new Promise<number>((resolve, reject) =>
    server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, bound) =>
      error ? reject(error) : resolve(bound),
    ),
  );
  onTestFinished(() => server.forceShutdown());
  return { host: "127.0.0.1", port, health };
}
