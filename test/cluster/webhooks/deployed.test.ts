import { X509Certificate } from "node:crypto";
import { Secret } from "kubactor";
import { describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../../../src/kube/client/client.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import { connect } from "../../../src/kube/transport/connect.ts";
import { CRD } from "../../../src/resource/crd/crd.ts";
import type { Kind } from "../../../src/resource/object.ts";
import { WEBHOOK_CONFIGURATION } from "../../../src/runtime/webhooks/configuration.ts";
import { poolIn } from "../../fixtures/validated.ts";
import { deploy } from "../../support/deploy.ts";
import { createWorld, unique } from "../../support/world.ts";

// The processes have only the account that `manifests` prints, and the API server reaches them by their Service's name.

const SECRET = "pool-operator-webhook-tls";
const RENEWED = "The webhooks have a new certificate";

async function deployPools(flags: string[], lifetime: string) {
  const world = await createWorld();
  const group = `${unique("webhooks")}.example.com`;
  const deployed = await deploy(world, ["test/fixtures/validated.ts", "--group", group, ...flags]);
  const { home, balancer, startPod } = deployed;
  const names = { crd: `pools.${group}`, configuration: `pool-operator-webhook.${home}.kubactor.dev` };
  onTestFinished(async () => {
    await world.delete(CRD, names.crd);
  });
  const options = { flags: [`--webhook-certificate-lifetime=${lifetime}`], awaited: "Serving webhooks" };
  const pods = await Promise.all([0, 1].map((ordinal) => startPod(`pool-operator-${ordinal}`, options)));

  /** A dry run in the previous version, which needs both conversion and validation, over new connections. */
  async function write(size = 1) {
    await balancer.hangUp();
    const kind = { apiVersion: `${group}/v1alpha1`, kind: "Pool" };
    const body = { ...kind, metadata: { name: "a" }, spec: { size } };
    const request = { method: "POST", query: { dryRun: "All" }, body } as const;
    return world.admin.request(kind, { name: "a", namespace: world.namespace }, request).then(
      () => "accepted",
      (error: Error) => error.message,
    );
  }
  const untilEnforced = () => expect.poll(() => write(13)).toContain("must not be 13");
  await untilEnforced();

  const readSecret = async (key: string) => atob((await world.get(Secret, SECRET, home))?.data?.[key] ?? "");
  async function readBundles() {
    const { webhooks } = await world.get(WEBHOOK_CONFIGURATION, names.configuration);
    const { conversion } = (await world.get(CRD, names.crd)).spec;
    return [...webhooks, conversion.webhook].map(({ clientConfig }) => atob(clientConfig.caBundle ?? ""));
  }
  /** Writes until both processes serve a new certificate, and only that is trusted. No write may fail. */
  async function writeThroughRenewal(cause?: () => Promise<unknown>) {
    const countRenewals = () => pods.map(({ output }) => output.stderr.split(RENEWED).length);
    const [old, counts] = [await readSecret("tls.crt"), countRenewals()];
    await cause?.();
    const outcomes = new Set<string>();
    const isRenewed = async () => {
      outcomes.add(await write());
      const [current, bundles] = await Promise.all([readSecret("tls.crt"), readBundles()]);
      const isServed = countRenewals().every((count, index) => count > counts[index]!);
      return isServed && current !== old && bundles.every((bundle) => bundle === current);
    };
    await expect.poll(isRenewed, { timeout: 60_000 }).toBe(true);
    for (const _ of pods) outcomes.add(await write());
    expect([...outcomes]).toEqual(["accepted"]);
  }
  return { ...deployed, world, group, names, pods, write, untilEnforced, readSecret, readBundles, writeThroughRenewal };
}

describe("no request fails", () => {
  test("while two replicas renew their certificate", async () => {
    const { pods, writeThroughRenewal } = await deployPools([], "21s");
    await writeThroughRenewal();
    for (const pod of pods) {
      const metrics = await pod.readMetrics();
      expect(metrics).toMatch(/^controller_runtime_webhook_latency_seconds_count\{webhook="\/\S+"\} [1-9]/m);
      expect(metrics).toMatch(/^controller_runtime_webhook_requests_total\{.*\} [1-9]/m);
      expect(metrics).toMatch(/^controller_runtime_webhook_requests_total\{webhook="\/\S+",code="200"\} [1-9]/m);
    }
    await Promise.all(pods.map((pod) => pod.expectContent()));
  });

  test("while two shards replace a deleted Secret", async () => {
    const { world, home, pods, writeThroughRenewal } = await deployPools(["--shards", "2"], "24s");
    await writeThroughRenewal(() => world.delete(Secret, SECRET, home));
    await Promise.all(pods.map((pod) => pod.expectContent()));
  });
});

test("the bundles outlast an apply and return after a replacement, and the account reaches only its own objects", async () => {
  const { world, group, home, token, names, pods, apply, untilEnforced, readSecret, readBundles } = await deployPools(
    [],
    "8760h",
  );
  const certificate = await readSecret("tls.crt");
  const trusted = Array(3).fill(certificate);
  expect(new X509Certificate(certificate).subjectAltName).toBe(`DNS:pool-operator-webhook.${home}.svc`);
  const before = await world.get(WEBHOOK_CONFIGURATION, names.configuration);
  await apply();
  expect((await world.get(WEBHOOK_CONFIGURATION, names.configuration)).metadata.generation).toBe(
    before.metadata.generation,
  );

  await world.delete(WEBHOOK_CONFIGURATION, names.configuration);
  await apply();
  await expect.poll(readBundles).toEqual(trusted);
  await untilEnforced();
  await world.create(poolIn(group), "a", { spec: { replicas: 3 } });
  await world.until(poolIn(group), "a", { status: { replicas: 3 } });
  await world.delete(poolIn(group), "a");

  const connection = await connect({ kubeconfig: world.kubeconfigFor(token, home) });
  onTestFinished(() => connection.close());
  const account = new Client(connection, realEnvironment());
  const own: [Kind, string][] = [
    [Secret, SECRET],
    [CRD, names.crd],
    [WEBHOOK_CONFIGURATION, names.configuration],
  ];
  for (const [kind, name] of own) {
    const other = { name: "other.example.com", namespace: home };
    const body = { apiVersion: kind.apiVersion, kind: kind.kind, metadata: other };
    const query = { dryRun: "All", fieldManager: "test" };
    const attempts = [
      account.request(kind, other),
      account.list({ kind, namespace: home }),
      account.request(kind, other, { method: "POST", query, body }),
      account.request(kind, other, { method: "PATCH", patch: "apply", query, body }),
      account.request(kind, { name, namespace: home }, { method: "DELETE", query: { dryRun: "All" } }),
      account.request(Secret, { name: SECRET, namespace: world.namespace }),
    ];
    expect(await Promise.allSettled(attempts)).toMatchObject(attempts.map(() => ({ reason: { status: 403 } })));
  }
  await Promise.all(pods.map((pod) => pod.expectContent()));
});
