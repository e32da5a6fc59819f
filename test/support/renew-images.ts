// Renews the screenshots in docs/images: `npm run build && npx jiti test/support/renew-images.ts`.
// It runs `kubactor dev`, takes Terraform claims to several states with real commands, and photographs the visualizer.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { launchChromium } from "../../bench/chromium.ts";
import { TFApplyClaim } from "../../machines/terraform/resource.ts";
import { Client } from "../../src/kube/client/client.ts";
import { realEnvironment } from "../../src/kube/time.ts";
import { connect } from "../../src/kube/transport/connect.ts";
import { setTimeout as delay } from "node:timers/promises";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const CLI = `${ROOT}dist/src/cli/main.js`;
const STEPS = [
  ["Approve", "Approved"],
  ["Plan", "Planned"],
  ["Apply", "Applied"],
] as const;
/** How many of the steps each claim takes. */
const CLAIMS = { cdn: 0, queue: 0, dns: 1, network: 2, database: 3 };

const dev = spawn(process.execPath, [CLI, "dev", "terraform", "website", "secretgen"], {
  stdio: ["ignore", "pipe", "ignore"],
});
const ended = once(dev, "exit");
let output = "";
dev.stdout.setEncoding("utf8").on("data", (text) => (output += text));

async function until<T>(what: string, look: () => T | Promise<T>) {
  for (const deadline = Date.now() + 300_000; Date.now() < deadline && dev.exitCode === null; await delay(250)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`Gave up waiting for ${what}. kubactor dev said:\n${output}`);
}

async function prepareClaims(kubeconfig: string) {
  const connection = await connect({ kubeconfig });
  const client = new Client(connection, realEnvironment());
  const read = (name: string) => client.get<any>(TFApplyClaim, { name, namespace: "default" });
  const reach = (name: string, phase: string) =>
    until(`${name} to be ${phase}`, async () => (await read(name))?.status?.phase === phase);
  const take = async (name: string, spec: object, steps: readonly (readonly [string, string])[]) => {
    const metadata = { name, namespace: "default" };
    const body = { apiVersion: TFApplyClaim.apiVersion, kind: TFApplyClaim.kind, metadata, spec };
    await client.request(TFApplyClaim, metadata, { method: "POST", body });
    await reach(name, "Awaiting");
    for (const [command, phase] of steps) {
      const env = { ...process.env, KUBECONFIG: kubeconfig };
      await promisify(execFile)(process.execPath, [CLI, "send", `tfapplyclaim/${name}`, command], { env });
      await reach(name, phase);
    }
  };
  try {
    const { spec } = await until("the example claim", () => read("greeting"));
    await take("billing", { ...spec, url: spec.url.replace("greeting", "billing") }, [["Approve", "Error"]]);
    await Promise.all(Object.entries(CLAIMS).map(([name, count]) => take(name, spec, STEPS.slice(0, count))));
  } finally {
    connection.close();
  }
}

async function photograph(url: string) {
  const browser = await launchChromium();
  try {
    for (const [file, colorScheme, path, shown] of [
      ["fleet", "dark", "", ".row"],
      ["object", "light", "/default/network", ".review"],
    ] as const) {
      const page = await browser.newPage({
        viewport: { width: 1366, height: 768 },
        colorScheme,
        reducedMotion: "reduce",
      });
      await page.goto(`${url}#/tfapplyclaim.claim.tmax.io${path}`);
      for (const selector of [".chart .badge", shown]) await page.locator(selector).first().waitFor();
      await page.evaluate("document.fonts.ready");
      await page.screenshot({ path: `${ROOT}docs/images/${file}.png`, animations: "disabled" });
    }
  } finally {
    await browser.close();
  }
}

try {
  const [, url, kubeconfig] = await until("the cluster", () =>
    /visualizer is at (\S+).*KUBECONFIG='?([^'\s]+)/s.exec(output),
  );
  await prepareClaims(kubeconfig!);
  await photograph(url!);
} finally {
  dev.kill("SIGINT");
  await ended;
}
