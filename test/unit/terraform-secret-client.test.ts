import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { OUTAGE_TIMEOUT } from "../../machines/terraform/step/protocol.ts";
import { SecretClient } from "../../machines/terraform/step/secret-client.ts";

/** The step's Secrets, on a server that gives these answers in turn. */
async function connectToServer(...answers: ((response: ServerResponse) => void)[]) {
  const folder = mkdtempSync(join(tmpdir(), "step-account-"));
  writeFileSync(join(folder, "token"), "token");
  const server = createServer((_, response) => answers.shift()?.(response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    vi.restoreAllMocks();
    server.close().closeAllConnections();
    rmSync(folder, { recursive: true });
  });
  const { port } = server.address() as AddressInfo;
  return new SecretClient("state", { STEP_SERVER: `http://127.0.0.1:${port}`, STEP_ACCOUNT: folder });
}

test("a step waits out an outage of the API server, even if the wall clock jumps meanwhile", async () => {
  const secrets = await connectToServer(
    (response) => {
      vi.spyOn(Date, "now").mockReturnValue(Date.now() + 2 * OUTAGE_TIMEOUT);
      response.writeHead(503).end();
    },
    (response) => response.destroy(),
    (response) => response.end('{"data":{"key":"value"}}'),
  );
  expect(await secrets.get("run")).toEqual({ data: { key: "value" } });
});

test("a step gives up once the outage has lasted too long", async () => {
  const secrets = await connectToServer((response) => {
    vi.spyOn(performance, "now").mockReturnValue(performance.now() + 2 * OUTAGE_TIMEOUT);
    response.destroy();
  });
  await expect(secrets.get("run")).rejects.toThrow("The API server did not answer a GET of the Secret state/run: ");
});

test("a refusal is not retried, and its error does not quote the server's message", async () => {
  const secrets = await connectToServer((response) => response.writeHead(422).end('{"message":"hunter2"}'));
  await expect(secrets.patch("run", {})).rejects.toThrow(
    /^The API server answered 422 to a PATCH of the Secret state\/run\.$/,
  );
});
