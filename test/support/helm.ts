import { execFile } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { parseAllDocuments } from "yaml";
import { runCli } from "./cli.ts";
import { fetchHelm } from "./programs/helm.ts";

export const parseObjects = (text: string): any[] =>
  parseAllDocuments(text, { version: "1.1" }).flatMap((document) => document.toJS() ?? []);

/** Returns a function that runs Helm. It keeps its files in `folder`, and sees no cluster but that of `kubeconfig`. */
export async function createHelm(version: number, folder: string, kubeconfig = join(folder, "no-cluster")) {
  const program = join(await fetchHelm(version), "helm");
  const options = { env: { HOME: folder, KUBECONFIG: kubeconfig }, maxBuffer: 2 ** 26 };
  const attempt = (...args: string[]) =>
    new Promise<{ failed: boolean; stdout: string; stderr: string }>((resolve) => {
      execFile(program, args, options, (error, stdout, stderr) => resolve({ failed: error !== null, stdout, stderr }));
    });
  const helm = async (...args: string[]) => {
    const { failed, stdout, stderr } = await attempt(...args);
    expect(failed, `Helm ${version}: ${stdout.slice(0, 2000)}${stderr}`).toBe(false);
    return stdout;
  };
  return Object.assign(helm, { attempt });
}

export async function writeChart(folder: string, args: string[]) {
  const { code, stderr } = await runCli(["manifests", ...args, "--helm", folder]);
  expect([code, stderr]).toEqual([0, expect.stringContaining("Wrote the chart")]);
  return folder;
}
