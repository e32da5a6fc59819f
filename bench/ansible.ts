import { execFile } from "node:child_process";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { distinct, filter, from, lastValueFrom, map, mergeMap, take } from "rxjs";
import { readManifestFile } from "../src/cli/manifest-files.ts";
import { statusOf } from "../src/core/step/observe.ts";
import { installCrd } from "../src/kube/client/install.ts";
import { createListerWatcher, listAndWatch } from "../src/kube/cache/list-watch.ts";
import type { Crd } from "../src/resource/crd/crd.ts";
import type { Kind } from "../src/resource/object.ts";
import { type Benchmark, type Cluster, type Figures, seconds } from "./harness.ts";

const GREETING: Kind = { apiVersion: "example.com/v1", kind: "Greeting" };
const CRD_FILE = new URL("../machines/ansible/examples/greeter/config/crd/bases/greetings.yaml", import.meta.url);
const ROUNDS = 5;
const namespace = "default";

/** The shortest playbook shows the operator's fixed cost most, and the other that of its proxy. */
const TASKS = {
  debug: { "ansible.builtin.debug": { msg: "{{ meta.name }}" } },
  k8s: {
    "kubernetes.core.k8s": {
      definition: { apiVersion: "v1", kind: "ConfigMap", metadata: { name: "{{ meta.name }}", namespace } },
    },
  },
};

/**
 * Reconciles, from the creation of their objects to `phase: Running`, against bare runs of the same playbook.
 * Both have one run for each CPU at a time, and take turns, so that a drift in the machine's speed falls on both.
 */
export const ansible: Benchmark = {
  name: "ansible",
  async run(cluster) {
    const [crd] = readManifestFile(fileURLToPath(CRD_FILE));
    await installCrd(cluster.client, crd as unknown as Crd);
    const figures: Figures = {};
    for (const [name, task] of Object.entries(TASKS)) {
      const folder = await mkdtemp(join(tmpdir(), "kubactor-bench-"));
      const measured = await compare(cluster, folder, name, task).finally(() => rm(folder, { recursive: true }));
      for (const [figure, value] of Object.entries(measured)) figures[`${name}: ${figure}`] = value;
    }
    return figures;
  },
};

async function compare(cluster: Cluster, folder: string, label: string, task: object): Promise<Figures> {
  const write = async (name: string, content: object): Promise<string> => {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), JSON.stringify(content));
    return join(folder, name);
  };
  const playbook = await write("playbook.yml", [{ hosts: "localhost", gather_facts: false, tasks: [task] }]);
  const selector = { matchLabels: { label } };
  const watches = await write("watches.yaml", [
    { group: "example.com", version: "v1", kind: "Greeting", playbook, selector },
  ]);
  const localhost = { ansible_connection: "local", ansible_python_interpreter: "{{ansible_playbook_python}}" };
  const runBare = async (name: string): Promise<void> => {
    await write(`${name}/env/extravars`, { meta: { name: `bare-${name}` } });
    await write(`${name}/inventory/hosts.json`, { all: { hosts: { localhost } } });
    const env = { ...process.env, K8S_AUTH_KUBECONFIG: cluster.plane.kubeconfig, TMPDIR: folder };
    await promisify(execFile)("ansible-runner", ["run", join(folder, name), "-p", playbook], { env });
  };

  const operator = cluster.kubactor("run", "ansible", "--watches-file", watches);
  await operator.watching;
  const cpus = availableParallelism();
  const totals = { bare: 0, reconcile: 0 };
  // Round 0 warms up, and is not counted.
  for (let round = 0; round <= ROUNDS; round++) {
    const names = Array.from({ length: 2 * cpus }, (_, index) => `${label}-${round}-${index}`);
    const bare = await seconds(() => lastValueFrom(from(names).pipe(mergeMap(runBare, cpus))));
    const reconcile = await seconds(() => reconcileAll(cluster, names, selector.matchLabels));
    if (round > 0) Object.assign(totals, { bare: totals.bare + bare, reconcile: totals.reconcile + reconcile });
  }
  const { peakMegabytes } = operator.usage();
  await operator.finish();
  return {
    "bare run (s)": totals.bare / (2 * ROUNDS),
    "reconcile (s)": totals.reconcile / (2 * ROUNDS),
    "reconcile / bare run": totals.reconcile / totals.bare,
    "operator's peak memory (MB)": peakMegabytes,
  };
}

async function reconcileAll({ client }: Cluster, names: string[], labels: Record<string, string>): Promise<void> {
  const { resourceVersion } = (await client.page({ kind: GREETING, name: "none" })).metadata;
  for (const name of names) {
    const metadata = { name, namespace, labels };
    await client.request(GREETING, metadata, { method: "POST", body: { ...GREETING, metadata } });
  }
  const succeeded = listAndWatch(
    createListerWatcher(client, { kind: GREETING }),
    client.rest.environment,
    resourceVersion,
  ).pipe(
    map((event) => {
      if (event.type !== "changed") return "";
      const { phase, reason } = statusOf(event.object);
      if (phase === "Failed") throw new Error(`A reconcile failed: ${String(reason)}`);
      return phase === "Running" ? event.object.metadata.name : "";
    }),
    filter((name) => names.includes(name)),
    distinct(),
    take(names.length),
  );
  await lastValueFrom(succeeded);
}
