import type { TestProject } from "vitest/node";
import { startControlPlane } from "../../src/testing/control-plane/control-plane.ts";
import { provideProgram } from "../../src/testing/control-plane/program.ts";

declare module "vitest" {
  interface ProvidedContext {
    /** A PATH with tofu on it. */
    path: string;
    cluster: { server: string; token: string; caFile: string; kubeconfig: string; kubectl: string };
  }
}

/** One control plane serves every file in test/cluster. Tests keep apart by using their own groups and namespaces. */
export default async function setup(project: TestProject) {
  const onProgress = (line: string) => console.error(line);
  const env = { ...process.env };
  if (!(await provideProgram("tofu", "opentofu=1.11", { env, onProgress, signal: new AbortController().signal }))) {
    throw new Error("The tests need tofu. Put it on PATH, or micromamba, mamba or conda to fetch it with.");
  }
  project.provide("path", env.PATH as string);

  const plane = await startControlPlane({ onProgress, env: { ...process.env, GOGC: "400" } });
  const { server, token, caFile, kubeconfig, kubectl } = plane;
  if (kubectl === undefined) {
    await plane.stop();
    throw new Error("The tests need kubectl beside the control plane's programs, or on PATH.");
  }
  project.provide("cluster", { server, token, caFile, kubeconfig, kubectl });
  return () => plane.stop();
}
