import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { messageOf } from "../../src/resource/errors.ts";
import type { VisualizerBackend } from "./backend.ts";
import { createApp } from "./routes.ts";

export interface Serving {
  /** The page's URL. It includes the token, without which nothing is served. */
  url: string;
  /** Closes the server and the backend. Resolves once the commands under way have been decided or withdrawn. */
  close(): Promise<void>;
}

/** Serves the visualizer on loopback. With the port 0, any free one is taken. */
export async function serve(backend: VisualizerBackend, port: number): Promise<Serving> {
  const token = randomBytes(18).toString("hex");
  const app = createApp(backend, token);
  const commands = new Set<Promise<unknown>>();
  const listener = getRequestListener(
    (request) => {
      const answer = Promise.resolve(app.fetch(request));
      if (request.method === "POST") commands.add(answer);
      return answer.finally(() => commands.delete(answer));
    },
    { overrideGlobalObjects: false },
  );
  const server = createServer((request, response) => void listener(request, response));
  try {
    await once(server.listen(port, "127.0.0.1"), "listening");
  } catch (error) {
    backend.close();
    throw new Error(`The visualizer cannot listen on port ${port}: ${messageOf(error)}. Choose another port.`);
  }
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/${token}/`,
    async close(): Promise<void> {
      server.close();
      server.closeAllConnections();
      await Promise.allSettled(commands);
      backend.close();
    },
  };
}
