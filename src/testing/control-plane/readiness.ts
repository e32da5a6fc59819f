import { readFile } from "node:fs/promises";
import { get } from "node:https";
import { setTimeout } from "node:timers/promises";
import type { Layout } from "./layout.ts";

const POLL_MS = 50;

/** Resolves once the API server is ready and has the `default` namespace. Rejects only with the signal's reason. */
export async function untilReady(layout: Layout, signal: AbortSignal): Promise<void> {
  while (!(await isReady(layout, signal))) {
    signal.throwIfAborted();
    await setTimeout(POLL_MS);
  }
  signal.throwIfAborted();
}

async function isReady({ server, token, caFile }: Layout, signal: AbortSignal): Promise<boolean> {
  // The file is read on every try, since the API server may not have finished writing it.
  const ca = await readFile(caFile).catch(() => undefined);
  const answers = (path: string): Promise<boolean> =>
    new Promise((resolve) => {
      get(server + path, { ca, signal, agent: false, headers: { authorization: `Bearer ${token}` } }, (response) => {
        response.resume();
        resolve(response.statusCode === 200);
      }).on("error", () => resolve(false));
    });
  return ca !== undefined && (await answers("/readyz")) && (await answers("/api/v1/namespaces/default"));
}
