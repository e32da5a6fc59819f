import { readFileSync } from "node:fs";
import https from "node:https";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { GROUP, type Password, PLURAL, secretFor, succeeded, VERSION } from "./writes.ts";

// No controller: it lists the Passwords once, and makes each one's two writes. It has no watch, so it must be handed
// any later Password, as a line of JSON.

const { SERVER, TOKEN, CA_FILE = "" } = process.env;
const PASSWORDS = `/apis/${GROUP}/${VERSION}/namespaces/default/${PLURAL}`;
const agent = new https.Agent({ keepAlive: true, ca: readFileSync(CA_FILE) });
const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };

function send(method: string, path: string, body?: object): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const request = https.request(SERVER + path, { method, agent, headers }, (response) => {
      if (Number(response.statusCode) >= 300) reject(new Error(`${method} ${path}: ${response.statusCode}`));
      else if (body) response.resume().on("end", resolve);
      else resolve(json(response));
    });
    request.on("error", reject).end(body && JSON.stringify(body));
  });
}

async function serve(password: Password): Promise<void> {
  await send("POST", "/api/v1/namespaces/default/secrets", secretFor(password));
  await send("PUT", `${PASSWORDS}/${password.metadata.name}/status`, succeeded(password));
}

const { items } = (await send("GET", PASSWORDS)) as { items: Password[] };
const queue = items.values();
await Promise.all(
  Array.from({ length: 16 }, async () => {
    for (const password of queue) await serve(password);
  }),
);
for await (const line of createInterface(process.stdin)) await serve(JSON.parse(line));
