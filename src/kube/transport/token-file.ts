import { readFile } from "node:fs/promises";
import http from "node:http";
import https from "node:https";
import type { Credentials } from "../config/credentials.ts";
import { openConnection } from "./connect.ts";
import type { Connection } from "./connection.ts";

/**
 * Connects to an API server with the bearer token in a file, such as that of a Pod's service account. It is meant for
 * a helper program that a controller starts: it reads no kubeconfig, uses no proxy, and needs no package but Node's own.
 * The file is read for each request, since the kubelet replaces it. `server` and `trust` are those of a `Connection`.
 */
export function connectWithTokenFile(
  options: Pick<Connection, "server" | "trust"> & { tokenFile: string },
): Connection {
  const { server, trust, tokenFile } = options;
  const cluster = { server, ca: trust.ca, insecure: trust.insecure, tlsServerName: trust.serverName };
  const { Agent } = server.startsWith("https:") ? https : http;
  const credentials = {
    current: async (): Promise<Credentials> => ({
      headers: { Authorization: `Bearer ${(await readFile(tokenFile, "utf8")).trim()}` },
    }),
    // The token that was refused has only just been read, so there is no newer one to try.
    renew: async (refused: Credentials): Promise<Credentials> => refused,
    interrupt: (): void => {},
  };
  return openConnection({ cluster, namespace: "default" }, credentials, (settings) => new Agent(settings));
}
