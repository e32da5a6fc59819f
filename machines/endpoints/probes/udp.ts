import { createSocket } from "node:dgram";
import { familyOf } from "../plan/address.ts";
import { type Attempt, type Socket, Unhealthy } from "./probe.ts";

/** Probes by sending a datagram. The host is healthy if it sends a reply that is not empty. */
export function probeUdp({ host, port }: Socket, data: Buffer): Attempt {
  return (end) => {
    const socket = createSocket(familyOf(host) === "IPv6" ? "udp6" : "udp4")
      .on("error", end)
      .on("message", (reply) => (reply.length > 0 ? end() : end(new Unhealthy("not recv any data"))))
      .on("connect", () => socket.send(data, (error) => error && end(error)));
    // A connected socket is told when the port is closed, and does not mistake another sender's datagram for the reply.
    socket.connect(port, host);
    return () => socket.close();
  };
}
