import { once } from "node:events";
import { writeFileSync } from "node:fs";
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { request } from "node:https";
import { text } from "node:stream/consumers";
import { Secret } from "kubactor";
import { expect, inject, onTestFinished, test } from "vitest";
import { CRD } from "../../../src/resource/crd/crd.ts";
import { WEBHOOK_CONFIGURATION } from "../../../src/runtime/webhooks/configuration.ts";
import { poolIn } from "../../fixtures/validated.ts";
import { startBalancer } from "../../support/balancer.ts";
import { runCli, startCli } from "../../support/cli.ts";
import { createWorld, unique } from "../../support/world.ts";

const MIB = 1024 * 1024;

test("outside the cluster, the server is reached by its URL, and refuses a bad request without waiting for its body", async () => {
  const world = await createWorld();
  const balancer = await startBalancer();
  const { port } = balancer;
  const group = `${unique("webhooks")}.example.com`;
  const operator = ["test/fixtures/validated.ts", "--group", group];
  expect((await runCli(["crds", ...operator])).stderr).toContain("give --webhook-url");
  const args = [...operator, "--webhook-url", `https://127.0.0.1:${port}`];
  writeFileSync(`${world.folder}/crds.yaml`, (await runCli(["crds", ...args])).stdout);
  await world.kubectl("apply", "-f", `${world.folder}/crds.yaml`);
  onTestFinished(async () => {
    await world.delete(WEBHOOK_CONFIGURATION, `pool.${group}.kubactor.dev`);
    await world.delete(CRD, `pools.${group}`);
  });
  const running = startCli(["run", ...args, "--webhook-bind-address=:0"], { KUBECONFIG: world.kubeconfigFor() });
  await running.untilSays("Serving webhooks");
  balancer.add(JSON.parse(/.*Serving webhooks.*/.exec(running.output.stderr)![0]).port);
  const createUnfit = () => world.create(poolIn(group), "a", { spec: { replicas: 13 } }).catch(String);
  await expect.poll(createUnfit).toContain("spec.replicas: must not be 13");

  const ca = atob((await world.get(Secret, `pool.${group}-webhook-tls`)).data["tls.crt"]);
  /** With no body, it sends only the headers. */
  function begin(path: string, body?: string, headers: OutgoingHttpHeaders = {}, method = "POST") {
    const sent = request({ host: "127.0.0.1", port, ca, path, method, headers, agent: false }).on("error", () => {});
    if (body === undefined) sent.flushHeaders();
    else sent.end(body);
    return sent;
  }
  async function ask(...given: Parameters<typeof begin>) {
    const [response] = (await once(begin(...given), "response")) as [IncomingMessage];
    return `${response.statusCode} ${await text(response)}`;
  }
  const validate = `/validate/pool.${group}`;
  expect(await ask("/other", "{}")).toMatch(/^404/);
  expect(await ask(validate, "", {}, "GET")).toMatch(/^405/);
  expect(await ask(validate)).toMatch(/^411/);
  expect(await ask(validate, undefined, { "content-length": 9 * MIB })).toBe("413 The request is larger than 8 MiB.");
  expect(await ask("/convert", undefined, { "content-length": 257 * MIB })).toMatch(/^413/);
  for (const path of [validate, "/convert"]) {
    for (const body of ["", "{", "null", "[]", '{"request": {"uid": 1}}', `{"request": ${"[".repeat(100_000)}`]) {
      expect(await ask(path, body), `${path} ${body.slice(0, 30)}`).toMatch(/^400/);
    }
  }

  // The server sends "100 Continue" as it takes the request.
  const stalled = begin("/convert", undefined, { "content-length": 256 * MIB, expect: "100-continue" });
  await once(stalled, "continue");
  expect(await ask(validate, undefined, { "content-length": MIB })).toMatch(/^429/);
  expect(await createUnfit()).toContain("must not be 13");
  stalled.destroy();
  await expect.poll(() => ask(validate, " ".repeat(MIB)).catch(String)).toMatch(/^400/);

  const { code, stderr } = await running.kill("SIGTERM");
  expect([code, stderr.match(/The webhook .* failed.*/)]).toEqual([0, null]);
});

test.for([
  [["--webhook-bind-address=:0"], "--webhook-bind-address needs --webhook-url or --webhook-service."],
  [["--webhook-service=a", "--webhook-certificate-lifetime=9s"], "must be at least 10s"],
] as const)("run refuses %j", async ([flags, message]) => {
  const { stderr, code } = await runCli(["run", "website", ...flags], { KUBECONFIG: inject("cluster").kubeconfig });
  expect([stderr, code]).toEqual([expect.stringContaining(message), 1]);
});
