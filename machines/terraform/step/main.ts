import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { makeWorkFolder, removeWorkFolder } from "./work-folder.ts";
import { runStep } from "./run-step.ts";
import { type EncodedSecretData, decode, encode, type StepRequest, hashRequest } from "./protocol.ts";
import { SecretClient } from "./secret-client.ts";
import { StepContext } from "./step-context.ts";

// The step program, which either runner starts as `main.js <namespace> <the run's Secret> <digest of the request>`. It
// reads its request from that Secret, runs Git and Terraform, and writes its result to the same Secret. It does not
// talk to the operator, which may therefore restart meanwhile.

const [namespace = "", name = "", digest] = process.argv.slice(2);
const secrets = new SecretClient(namespace, process.env);

/**
 * Adds a key to the run's Secret, and returns the request. Throws if the Secret no longer holds our request, or if
 * another process has set the key.
 */
async function addToRunSecret(key: "holder" | "result", value: unknown): Promise<StepRequest> {
  const data: EncodedSecretData = { [key]: encode(value) };
  for (;;) {
    const stored = await secrets.get(name);
    // Code in this namespace can alter the Secret, but not the digest, which the operator passed as an argument. The
    // job runner recognises the first words of this message, also across releases, so they must stay.
    if (!stored?.data || hashRequest(stored.data.order) !== digest) {
      throw new Error("The order was altered or replaced, or it comes from another release of kubactor.");
    }
    const present = stored.data[key];
    if (present && present !== data[key]) {
      throw new Error(`Another process has already taken the run in the Secret ${namespace}/${name}.`);
    }
    if (present || (await secrets.add(name, stored, data))) return decode(stored.data.order) as StepRequest;
  }
}

const stop = new AbortController();
process.on("SIGTERM", () => stop.abort("The run was told to stop."));
try {
  // The step does nothing before it is recorded as the holder, so a run with no holder can safely be started again.
  const request = await addToRunSecret("holder", { host: hostname(), id: randomUUID() });
  const limit = Math.round((request.deadline - request.startedAt) / 1000);
  setTimeout(() => stop.abort(`The step did not finish within ${limit} s.`), request.deadline - Date.now()).unref();
  const { work, temporary } = makeWorkFolder(process.env.STEP_FOLDER ?? "");
  const context = new StepContext(request, work, stop.signal, { ...process.env, TMPDIR: temporary });
  const result = await runStep(context, secrets);
  try {
    // The folder is removed first, since storing the result lets the next step begin in the same folder.
    removeWorkFolder(work);
  } finally {
    await addToRunSecret("result", result);
  }
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
