import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** Stands in for a Service: it gives each TCP connection to the next of some ports on loopback. */
export async function startBalancer() {
  const ports = new Set<number>();
  const callers = new Set<Socket>();
  let turn = 0;
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (caller) => {
    const port = [...ports][turn++ % ports.size];
    if (port === undefined) return void caller.destroy();
    const backend = connect({ port, host: "127.0.0.1", noDelay: true });
    callers.add(caller);
    caller.pipe(backend).pipe(caller);
    caller.on("error", () => {}).on("close", () => (callers.delete(caller), backend.destroy()));
    backend.on("error", () => caller.destroy());
  });
  onTestFinished(() => {
    server.close();
    for (const caller of callers) caller.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    /** Returns a function that takes the port out again. */
    add(port: number) {
      ports.add(port);
      return () => void ports.delete(port);
    },
    /** Ends the open connections, and waits until each caller has noticed. So the next request makes a new handshake. */
    hangUp: () => Promise.all([...callers].map((caller) => new Promise((done) => caller.end().once("close", done)))),
  };
}
