import { pino } from "pino";
import { expect, onTestFinished } from "vitest";
import { type Controller, getCompiled } from "../../../src/core/controller.ts";
import { Client } from "../../../src/kube/client/client.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import { toCrd } from "../../../src/resource/crd/crd.ts";
import type { Kind } from "../../../src/resource/object.ts";
import { type RuntimeOptions, startRuntime } from "../../../src/runtime/runtime.ts";
import { MemoryServer } from "../../../src/testing/memory-server/server.ts";

/** The real runtime on the in-memory server, for tests of the runtime's options that `simulate` does not have. */
export function createCluster(controllers: readonly Controller[]) {
  const clock = { offset: 0 };
  const environment = { ...realEnvironment({ taskRetry: [20, 50] }), wallTime: () => Date.now() + clock.offset };
  const server = new MemoryServer(environment);
  for (const controller of controllers) server.install(toCrd(getCompiled(controller).resource));
  const client = new Client(server.connect(), environment);
  const lines: any[] = [];
  const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
  const at = (name: string, namespace = "default") => ({ name, namespace });
  const get = (kind: Kind, name: string, namespace?: string) => client.get<any>(kind, at(name, namespace));

  return {
    clock,
    server,
    client,
    lines,
    log,
    get,
    create(kind: Kind, name: string, { metadata, ...content }: any = {}) {
      const body = { apiVersion: kind.apiVersion, kind: kind.kind, metadata: { ...at(name), ...metadata }, ...content };
      return client.request(kind, body.metadata, { method: "POST", body });
    },
    patch: (kind: Kind, name: string, body: object, subresource?: "status") =>
      client.request(kind, at(name), { method: "PATCH", patch: "merge", body, subresource }),
    delete: (kind: Kind, name: string) => client.request(kind, at(name), { method: "DELETE" }),
    /** Waits until the object has taken its latest generation and is in that phase. */
    until: (kind: Kind, name: string, phase: string) =>
      expect
        .poll(
          async () => {
            const { metadata, status } = (await get(kind, name)) ?? {};
            return status && status.observedGeneration === metadata.generation ? status.phase : undefined;
          },
          { interval: 10 },
        )
        .toBe(phase),
    start(options: Partial<RuntimeOptions> = {}) {
      const runtime = startRuntime(controllers, { connection: server.connect(), log, environment, ...options });
      onTestFinished(() => runtime.stop(0));
      return runtime;
    },
  };
}
