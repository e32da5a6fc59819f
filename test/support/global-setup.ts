import type { TestProject } from "vitest/node";
import { startControlPlane } from "../../src/testing/control-plane.ts";

declare module "vitest" {
  interface ProvidedContext {
    cluster: { server: string; token: string; caFile: string; kubeconfig: string; kubectl: string };
  }
}

/** One control plane serves every file in test/cluster. Tests keep apart by using their own groups and namespaces. */
export default async function setup(project: TestProject) {
  const plane = await startControlPlane({ onProgress: (line) => console.error(line) });
  const { server, token, caFile, kubeconfig, kubectl } = plane;
  if (kubectl === undefined) {
    await plane.stop();
    throw new Error("The tests need kubectl beside the control plane's programs, or on PATH.");
  }
  project.provide("cluster", { server, token, caFile, kubeconfig, kubectl });
  return () => plane.stop();
}
