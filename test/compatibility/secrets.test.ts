import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { Secret } from "kubactor";
import { expect, test } from "vitest";
import { decode, hashPlan, listAppliedSecretValues, type StepResult } from "../../machines/terraform/step/protocol.ts";
import { pushUnsaved } from "../../machines/terraform/step/state/unsaved-state.ts";
import { StateStore } from "../../machines/terraform/tasks/state-store.ts";
import { nameSecret } from "../../src/runtime/webhooks/address.ts";
import { issueCertificate, readCertificates } from "../../src/runtime/webhooks/certificate-secret.ts";
import { createCluster } from "../unit/runtime/in-memory.ts";
import { FOLDER, readStored } from "./stored.ts";

test("the webhook server finds both certificates and the retiring one in a stored Secret", async () => {
  const [{ metadata, data }] = readStored("0.2/webhook-certificate.jsonl");
  // The Secret was written with texts such as "current key", so that the repository holds no private key.
  const replacements: Record<string, string> = {};
  for (const role of ["current", "previous"]) {
    const identity = await issueCertificate([`${role}.example.com`], Date.now(), 60_000);
    for (const [part, pem] of Object.entries(identity)) replacements[btoa(`${role} ${part}`)] = btoa(pem);
  }
  const filled = Object.entries<string>(data).map(([key, value]) => [key, replacements[value] ?? value]);
  const cluster = createCluster([]);
  await cluster.create(Secret, metadata.name, { data: Object.fromEntries(filled) });

  const service = { name: "shop-webhook", namespace: "default" };
  const name = nameSecret({ service }, { validating: [], converted: [] }, "");
  expect(await readCertificates(cluster.client, name, new AbortController().signal)).toMatchObject({
    current: { hosts: ["current.example.com"] },
    previous: { hosts: ["previous.example.com"] },
    retiring: atob(data["retiring.crt"]),
  });
});

// test/cluster/terraform/upgrade.test.ts applies the stored plan, and destroys what the stored state lists.
function openClaim(name: string) {
  const { objects } = JSON.parse(readFileSync(`${FOLDER}/0.2/terraform-cluster.json`, "utf8"));
  const get = async (_kind: unknown, wanted: string, namespace: string) =>
    objects.find(({ metadata }: any) => metadata.name === wanted && metadata.namespace === namespace);
  const claim = objects.find(({ metadata }: any) => metadata.name === name);
  return { claim, store: new StateStore(claim, { get } as any, "tfstate-") };
}

test("a planned claim's Secrets give the plan that its status names, and the text to review", async () => {
  const { claim, store } = openClaim("planned");
  expect(hashPlan((await store.read("plan"))!)).toBe(claim.status.plan.hash);
  const { review } = decode<StepResult>((await store.read("run"))?.result)!;
  expect(gunzipSync((await store.readParts("review", review!))!).toString()).toContain("+ create  terraform_data.a");
});

test("an applied claim's Secrets give its commit, its state, its outputs and every value that must stay hidden", async () => {
  const { claim, store } = openClaim("applied");
  expect(await store.readLastApply()).toMatchObject({ commit: claim.status.commit });
  expect(await store.readState()).toMatchObject({ resources: [{ type: "terraform_data", name: "a" }] });
  expect(await store.read("outputs")).toEqual({ greeting: btoa("Hello") });
  expect(listAppliedSecretValues(await store.read("applied"))).toEqual(["hunter2", "hunter1"]);
});

test("stored state that the backend refused is pushed whole, and then removed", async () => {
  const secrets = new Map(readStored("0.2/terraform-unsaved.jsonl").map((secret) => [secret.metadata.name, secret]));
  const pushed: unknown[] = [];
  const terraform: any = {
    context: { request: { key: "applied-kb4267ce93cbb" }, write: (_name: string, state: Buffer) => state },
    runOrThrow: async (_stage: string, _command: string, [state]: Buffer[]) => pushed.push(JSON.parse(String(state))),
  };
  const client: any = {
    get: async (name: string) => secrets.get(name),
    delete: async (name: string) => secrets.delete(name),
  };
  await pushUnsaved(terraform, client);
  expect(pushed).toEqual([await openClaim("applied").store.readState()]);
  expect(secrets.size).toBe(0);
});
