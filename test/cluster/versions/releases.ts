import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { externalResource } from "kubactor";
import { expect, onTestFinished } from "vitest";
import { parseAllDocuments } from "yaml";
import { ifMissing } from "../../../src/kube/errors.ts";
import { CRD } from "../../../src/resource/crd/crd.ts";
import { WEBHOOK_CONFIGURATION } from "../../../src/runtime/webhooks/configuration.ts";
import { runCli, startCli } from "../../support/cli.ts";
import { blocksOf } from "../../support/compile.ts";
import { createUser } from "../../support/user.ts";
import { createWorld, unique, type World } from "../../support/world.ts";

const [FIRST, UPGRADED, SWAPPED] = blocksOf("docs/versions.md") as [string, string, string];

/** The kind as each step of the guide defines it. */
export const RELEASES = {
  first: FIRST,
  upgraded: UPGRADED,
  swapped: SWAPPED,
  unserved: UPGRADED.replace("v1alpha1: {", "v1alpha1: { served: false,"),
  dropped: UPGRADED.replace(/ {2}previous: [^]*\n {2}\},\n/, ""),
};

/** A controller whose task notes each of its attempts in a file, and then runs `work`. */
const buildController = (work: string, options: string) => `
import { appendFileSync } from "node:fs";
import { ConfigMap, defineController, Secret } from "kubactor";
import { setup } from "xstate";
const sync = Cluster.task(async ({ resource: { metadata, spec }, runId, resumed, kube }) => {
  const { name, generation } = metadata;
  appendFileSync(process.env.JOURNAL, JSON.stringify({ name, generation, runId, resumed }) + "\\n");
  ${work}
});
const machine = setup({ types: Cluster.types(), actors: { sync } }).createMachine({
  context: ({ input }) => input,
  initial: "Syncing",
  states: {
    Syncing: { invoke: { src: "sync", onDone: "Ready" } },
    Ready: { tags: "ready", on: { "resource.changed": "Syncing" } },
  },
});
export default defineController({ resource: Cluster, machine, ${options} });`;

export const readStoredVersions = async (world: World, name: string) =>
  (await world.get(CRD, name)).status.storedVersions;

/** A CRD whose webhook has gone would hold up the garbage collector for the other tests. */
export function endConversionWithTest(world: World, crd: string) {
  onTestFinished(() => endConversion(world, crd));
}

export async function endConversion(world: World, crd: string) {
  await world.patch(CRD, crd, { spec: { conversion: { strategy: "None", webhook: null } } }).catch(ifMissing);
}

async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Creates a world in which releases of the guide's kind run as real processes, with the rights that `manifests` prints. */
export async function createReleaseWorld({ work = "", options = "" } = {}) {
  const world = await createWorld();
  const group = `${unique("versions")}.example.com`;
  const crd = `clusters.${group}`;
  const webhook = ["--webhook-url", `https://127.0.0.1:${await findFreePort()}`];
  const journal = join(world.folder, "journal");
  const user = await createUser(world);
  const env = { KUBECONFIG: world.kubeconfigFor(user.token), JOURNAL: journal };
  // With a URL, these two have other names than in the printed roles.
  await user.grant("", "secrets", ["get", "list", "watch", "create", "patch"]);
  await user.grant(
    "admissionregistration.k8s.io",
    "validatingwebhookconfigurations",
    ["get", "list", "watch", "patch"],
    true,
  );
  endConversionWithTest(world, crd);
  const removeValidation = async () => {
    await world.delete(WEBHOOK_CONFIGURATION, `cluster.${group}.kubactor.dev`).catch(ifMissing);
  };
  onTestFinished(removeValidation);

  const toKind = (version: string) => externalResource(`${group}/${version}`, "Cluster", { plural: "clusters" });
  const apply = (text: string) => {
    writeFileSync(join(world.folder, "applied.yaml"), text);
    return world.kubectl("apply", "--server-side", "--force-conflicts", "-f", join(world.folder, "applied.yaml"));
  };
  return {
    ...world,
    group,
    crd,
    Old: toKind("v1alpha1"),
    New: toKind("v1"),
    removeValidation,
    storedVersions: () => readStoredVersions(world, crd),
    journal: (): { name: string; generation: number; runId: string; resumed: boolean }[] =>
      existsSync(journal) ? JSON.parse(`[${readFileSync(journal, "utf8").trim().replaceAll("\n", ",")}]`) : [],
    /** Prepares a release. Its CRD and rights are applied by `install`, and `start` runs one process. */
    async build(release: keyof typeof RELEASES) {
      const module = join(world.folder, `${release}.mts`);
      writeFileSync(module, RELEASES[release].replace("example.com", group) + buildController(work, options));
      const [crds, manifests] = await Promise.all([
        runCli(["crds", module, ...webhook]),
        runCli(["manifests", module, "--image", "operator:1", "-n", world.namespace, "--name", "user"]),
      ]);
      expect(crds.stderr + manifests.stderr).toBe("");
      const roles = parseAllDocuments(manifests.stdout).filter((one) =>
        String(one.get("kind")).startsWith("ClusterRole"),
      );
      return {
        module,
        async install() {
          await apply([crds.stdout, ...roles.map((role) => JSON.stringify(role))].join("\n---\n"));
          await world.established(crd);
        },
        start: () => startCli(["run", module, ...webhook], env),
      };
    },
  };
}
