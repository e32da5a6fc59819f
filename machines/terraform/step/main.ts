import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { makeWorkFolder, removeWorkFolder } from "./work-folder.ts";
import { perform } from "./perform.ts";
import { type Data, decode, encode, type Order, orderDigestOf } from "./protocol.ts";
import { Secrets } from "./secrets.ts";
import { Workshop } from "./workshop.ts";

// Carries out one order, for either runner: `main.js <namespace> <the run's Secret> <digest of the order>`.
// It needs nothing of the operator's process, which may therefore die and come back meanwhile.

const [namespace = "", name = "", digest] = process.argv.slice(2);
const secrets = new Secrets(namespace, process.env);

/** Adds a key to the run's Secret, if that still holds our order and no other process has set the key. Returns the order. */
async function note(key: "holder" | "result", value: unknown): Promise<Order> {
  const data: Data = { [key]: encode(value) };
  for (;;) {
    const stored = await secrets.get(name);
    // The digest came from the operator by a way that code in this namespace cannot alter, as it could the Secret.
    if (!stored?.data || orderDigestOf(stored.data.order) !== digest) {
      throw new Error("The order was altered or replaced, or it comes from another release of kubactor.");
    }
    const present = stored.data[key];
    if (present && present !== data[key]) throw new Error("Another process has taken this order.");
    if (present || (await secrets.add(name, stored, data))) return decode(stored.data.order) as Order;
  }
}

const stop = new AbortController();
process.on("SIGTERM", () => stop.abort("The run was told to stop."));
try {
  // Nothing happens before this, so an order that has no holder can safely be started again.
  const order = await note("holder", { host: hostname(), id: randomUUID() });
  const limit = Math.round((order.deadline - order.startedAt) / 1000);
  setTimeout(() => stop.abort(`The step did not finish within ${limit} s.`), order.deadline - Date.now()).unref();
  const { work, temporary } = makeWorkFolder(process.env.STEP_FOLDER ?? "");
  const workshop = new Workshop(order, work, stop.signal, { ...process.env, TMPDIR: temporary });
  const result = await perform(workshop, secrets);
  try {
    // The folder goes first, since the result lets the next step begin in the same place.
    removeWorkFolder(work);
  } finally {
    await note("result", result);
  }
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
