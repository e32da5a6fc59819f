import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Logger } from "pino";
import { messageOf } from "../resource/errors.ts";
import type { Address } from "./flags.ts";

export type Answer = [status: number, text: string, type?: string];
export type Routes = Record<string, () => Answer | Promise<Answer>>;

/** Serves text on the address that `flag` gave, until the signal is aborted. */
export async function serve(
  flag: string,
  address: Address,
  routes: Routes,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const table = new Map(Object.entries(routes));
  const answerTo = async (url: string = ""): Promise<Answer> =>
    table.get(url.split("?")[0] ?? "")?.() ?? [404, "Not found.\n"];
  const server = createServer((request, response) => {
    void answerTo(request.url)
      .catch((error: unknown): Answer => [500, messageOf(error)])
      .then(([status, text, type = "text/plain; charset=utf-8"]) =>
        response.writeHead(status, { "content-type": type }).end(text),
      );
  });
  // With no host, Node listens on IPv6 too, as a Go program does for this one.
  const host = address.host === "0.0.0.0" ? undefined : address.host;
  try {
    await once(server.listen({ host, port: address.port, signal }), "listening");
  } catch (error) {
    throw new Error(
      `Cannot listen on ${flag} ${address.host}:${address.port}: ${messageOf(error)}. Choose another address.`,
    );
  }
  const bound = server.address() as AddressInfo;
  log.info({ address: bound.address, port: bound.port }, `Serving ${[...table.keys()].join(" and ")}.`);
}
