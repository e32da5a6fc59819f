import { delimiter } from "node:path";
import type { TestProject } from "vitest/node";
import { startControlPlane } from "../../src/testing/control-plane/control-plane.ts";
import { condaCacheFolder } from "../../src/testing/control-plane/program.ts";
import { TOFU_PACKAGE } from "./programs/programs.ts";

declare module "vitest" {
  interface ProvidedContext {
    /** A PATH that also has the tofu that `npm test` has fetched. */
    path: string;
    cluster: { server: string; token: string; caFile: string; kubeconfig: string; kubectl: string };
  }
}

/** One control plane serves every file in test/cluster. Tests keep apart by using their own groups and namespaces. */
export default async function setup(project: TestProject) {
  const onProgress = (line: string) => console.error(line);
  project.provide("path", [process.env.PATH, condaCacheFolder(process.env, [TOFU_PACKAGE])].join(delimiter));

  const plane = await startControlPlane({ onProgress, env: { ...process.env, GOGC: "400" } });
  const { server, token, caFile, kubeconfig, kubectl } = plane;
  if (kubectl === undefined) {
    await plane.stop();
    throw new Error("The tests need kubectl beside the control plane's programs, or on PATH.");
  }
  project.provide("cluster", { server, token, caFile, kubeconfig, kubectl });
  return () => plane.stop();
}
