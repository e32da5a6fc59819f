import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connectWithTokenFile } from "kubactor";
import { expect, onTestFinished, test } from "vitest";

test("each request carries the token that the file holds at that moment, and a 401 is passed on", async () => {
  const folder = mkdtempSync(join(tmpdir(), "token-file-"));
  const tokenFile = join(folder, "token");
  const server = createServer(({ headers }, response) =>
    response.writeHead(headers.authorization === "Bearer expired" ? 401 : 200).end(headers.authorization),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const connection = connectWithTokenFile({ server: `http://127.0.0.1:${port}`, trust: {}, tokenFile });
  onTestFinished(() => {
    connection.close();
    server.close();
    rmSync(folder, { recursive: true });
  });
  const send = async () => {
    const { status, body } = await connection.send({ method: "GET", path: "/version" });
    return [status, await text(body)];
  };

  await expect(send()).rejects.toThrow(tokenFile);
  writeFileSync(tokenFile, "expired\n");
  expect(await send()).toEqual([401, "Bearer expired"]);
  writeFileSync(tokenFile, "renewed\n");
  expect(await send()).toEqual([200, "Bearer renewed"]);
});
