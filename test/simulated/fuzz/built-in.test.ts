import { fuzz } from "kubactor/testing";
import { describe, expect, test } from "vitest";
import { endpointsOperator } from "../../../machines/endpoints/operator.ts";
import blog from "../../../machines/game/blog/index.ts";
import game from "../../../machines/game/index.ts";
import { createControllers } from "../../../machines/secretgen/controllers.ts";
import { TFApplyClaim } from "../../../machines/terraform/resource.ts";
import website from "../../../machines/website/index.ts";
import { ROOT } from "../../support/cli.ts";
import { A, B, C, portsOf, ScriptedHosts } from "../../unit/endpoints/scripted-hosts.ts";
import { counts, createOperator, ensure, FINALIZER, Site } from "../explore/ansible-world.ts";
import { Infrastructure, operatorFor } from "../explore/terraform-world.ts";
import { breadth, LIMITS, SEEDS } from "./breadth.ts";

const examplesOf = (path: string) => `${ROOT}machines/${path}`;
const only = (...kinds: string[]) =>
  createControllers({ requireAccountConsent: false }).filter(({ name }) => kinds.some((kind) => name.includes(kind)));
const secretgen = (kind: string, name: string, spec: object) => ({
  apiVersion: "secretgen.k14s.io/v1alpha1",
  kind,
  metadata: { name },
  spec,
});

describe.each(SEEDS)("with the seed %i", LIMITS, (seed) => {
  test("website", async () => {
    const { compared } = await fuzz(website, { examples: [examplesOf("website/examples")], ...breadth(seed, 10) });
    expect(compared).toBeGreaterThan(0);
  });

  test("game", async () => {
    const { compared } = await fuzz(game, { examples: [examplesOf("game/examples")], ...breadth(seed, 8) });
    expect(compared).toBeGreaterThan(0);
  });

  test("blog", async () => {
    const examples = [examplesOf("game/blog/examples"), { metadata: { name: "news" }, spec: { image: "blog:2" } }];
    const { compared } = await fuzz(blog, { examples, workloads: true, ...breadth(seed, 3) });
    expect(compared).toBeGreaterThan(0);
  });

  test("secretgen's generators", async () => {
    const examples = [
      examplesOf("secretgen/examples/passwords.yaml"),
      secretgen("RSAKey", "signing", { keyAlgorithm: "Ed25519" }),
      secretgen("SSHKey", "deploy", { keyAlgorithm: "Ed25519", rotateEvery: "90d" }),
    ];
    // A Secret is generated once, so an edit changes neither its values nor its type.
    const { compared } = await fuzz(only("password", "rsakey", "sshkey"), {
      examples,
      volatile: ["Secret.type", "Secret.data"],
      ...breadth(seed, 5),
    });
    expect(compared).toBeGreaterThan(0);
  });

  test("secretgen's certificates", async () => {
    const examples = [
      secretgen("Certificate", "root", { isCA: true, keyAlgorithm: "ECDSA", duration: 3650 }),
      secretgen("Certificate", "web", {
        caRef: { name: "root" },
        keyAlgorithm: "Ed25519",
        alternativeNames: ["web.default.svc"],
        duration: 90,
        renewBefore: "30d",
      }),
    ];
    // The annotations record what a certificate was issued from, and when it was last replaced.
    const { compared } = await fuzz(only("certificate"), {
      examples,
      volatile: ["Secret.metadata.annotations"],
      ...breadth(seed, 3),
    });
    expect(compared).toBeGreaterThan(0);
  });

  test("secretgen's sharing and templates", async () => {
    const admin = { apiVersion: "v1", kind: "Secret", metadata: { name: "admin" }, stringData: { password: "open" } };
    const examples = [admin, examplesOf("secretgen/examples/sharing.yaml")];
    const controllers = only("export", "import", "template", "placeholder");
    const { compared } = await fuzz(controllers, { examples, ...breadth(seed, 5) });
    expect(compared).toBeGreaterThan(0);
  });

  test("endpoints", async () => {
    const { compared } = await fuzz<ScriptedHosts>(
      ({ clock, outside }) => endpointsOperator(outside.transport(clock), clock),
      {
        examples: [
          examplesOf("endpoints/examples"),
          { metadata: { name: "db" }, spec: { periodSeconds: 30, ports: portsOf([A, B, C]) } },
        ],
        outside: () => new ScriptedHosts(),
        setUp: (_, hosts) => hosts.set(C, "refused"),
        // The probes go to the scripted hosts.
        realTasks: true,
        ...breadth(seed, 4),
      },
    );
    expect(compared).toBeGreaterThan(0);
  });

  test("ansible", async () => {
    const operator = ({ outside }: { outside: { servers: Set<string> } }) =>
      createOperator(
        async ({ resource: { metadata, spec }, vars }, api) => {
          const { text } = spec as { text?: string };
          if (vars.leaving) outside.servers.delete(metadata.name);
          else if (!text) return { failure: "There is no text." };
          else {
            await ensure(api, metadata.name, { text });
            outside.servers.add(metadata.name);
          }
          return { counts: counts() };
        },
        { finalizer: FINALIZER },
      );
    const { compared } = await fuzz(operator, {
      examples: ["Hello", "Bye"].map((text) => ({ metadata: { name: "web" }, spec: { text } })),
      crds: [Site.crd],
      outside: () => ({ servers: new Set<string>() }),
      tamper: [{ apiVersion: "v1", kind: "ConfigMap" }],
      // A function stands in for Ansible.
      realTasks: true,
      ...breadth(seed, 5),
    });
    expect(compared).toBeGreaterThan(0);
  });

  test.for([
    ["approve-first", undefined],
    ["plan-first", 1],
  ] as const)("terraform, %s", async ([flow, maxApplies]) => {
    const spec = { type: "public", url: "https://example.com/code.git", version: "1" };
    const more = {
      branch: "main",
      outputsSecret: "outputs",
      driftCheckSeconds: 3600,
      applyWindow: { cron: "0 2 * * *", duration: "2h" },
    };
    const { unreached } = await fuzz(operatorFor(flow, maxApplies), {
      examples: [spec, { ...spec, ...more }, { ...spec, destroy: true }].map((one) => ({
        metadata: { name: "claim" },
        spec: one,
      })),
      outside: () => new Infrastructure(),
      setUp(cluster, infrastructure) {
        // The runner of the model leaves no outputs to copy.
        cluster.replace(TFApplyClaim, "writeOutputs", () => {});
        cluster.invariant(
          "infrastructure is never orphaned",
          ({ list }) => !infrastructure.exists || list(TFApplyClaim).length > 0,
        );
      },
      // The model has the infrastructure of one claim, and its runner starts no program.
      skip: ["copy"],
      // The state namespace is shared by the claims of a namespace, and outlasts them.
      volatile: ["Namespace", "ServiceAccount", "Role", "RoleBinding"],
      // Each drift check is a run, and so rewrites the run's Secret. A claim may ask for more than one a minute.
      allow: ({ check, fields, list }) =>
        check === "quiet" &&
        fields.join() === "Secret.data.holder,Secret.data.order,Secret.data.result" &&
        list(TFApplyClaim).some(({ spec }) => (spec.driftCheckSeconds ?? Infinity) < 60),
      realTasks: true,
      ...breadth(seed, 8),
    });
    expect(unreached.states).not.toContain("TFApplyClaim Open.Rejected");
  });
});
