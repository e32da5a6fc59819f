import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { type Benchmark, type Cluster, inParallel, seconds } from "./harness.ts";
import { hasSucceeded, PASSWORD } from "./passwords/workload.ts";
import { showProgress } from "./progress.ts";

const CLI = fileURLToPath(new URL("../dist/src/cli/main.js", import.meta.url));
/** Makes a process print its peak memory in KiB as it ends. */
const PEAK_PROBE = "data:text/javascript,process.on('exit', () => console.error(process.resourceUsage().maxRSS))";

/** `kubactor preview` of no Passwords, and then of five and ten times `size`, each settled and with its Secret. */
export const preview: Benchmark = {
  name: "preview",
  async run(cluster, size) {
    await cluster.install("secretgen");
    const figures: Record<string, number> = {};
    let made = 0;
    for (const count of [0, 5 * size, 10 * size]) {
      if (count > made) await addPasswords(cluster, made, count);
      made = count;
      const measured = await measure(cluster, count);
      figures[`${count} objects (s)`] = measured.seconds;
      figures[`${count} objects: peak memory (MB)`] = measured.megabytes;
    }
    return figures;
  },
};

async function addPasswords(cluster: Cluster, from: number, to: number): Promise<void> {
  await inParallel(to - from, async (index) => {
    await cluster.create(PASSWORD, `password-${from + index}`);
    showProgress("created", from + index + 1, to);
  });
  const { seen } = await cluster.expect({ kind: PASSWORD }, to - from, hasSucceeded);
  const running = cluster.kubactor("run", "secretgen");
  await seen;
  await running.finish("SIGTERM");
}

/** Times the whole process, which must find nothing wrong. */
async function measure(cluster: Cluster, count: number): Promise<{ seconds: number; megabytes: number }> {
  const flags = ["--kubeconfig", cluster.plane.kubeconfig, "-o", "json"];
  let output = { stdout: "", stderr: "" };
  const took = await seconds(async () => {
    const args = ["--import", PEAK_PROBE, CLI, "preview", "secretgen", ...flags];
    output = await promisify(execFile)(process.execPath, args, { maxBuffer: Infinity });
  });
  const { objectCount } = JSON.parse(output.stdout) as { objectCount: number };
  if (objectCount !== count) throw new Error(`The preview looked at ${objectCount} objects, and not at ${count}.`);
  return { seconds: took, megabytes: Number(output.stderr) / 1024 };
}
