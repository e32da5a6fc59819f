import { defineOperator, Redactor } from "kubactor";
import { createAnsibleController } from "../../../machines/ansible/controller.ts";
import { options } from "../../../machines/ansible/config/options.ts";
import { Relay } from "../../../machines/ansible/proxy/relay.ts";
import type { PlaybookRequest } from "../../../machines/ansible/run/runner.ts";
import type { PlaybookResult } from "../../../machines/ansible/run/result.ts";
import { resolveSettings } from "../../../machines/ansible/config/settings.ts";
import { createWatchSchema } from "../../../machines/ansible/watches/schema.ts";
import { kindIn } from "../../fixtures/ansible/kinds.ts";
import { ROOT } from "../../support/cli.ts";

export const Site = kindIn("example.com", "Site");
export const FINALIZER = { name: "example.com/farewell", vars: { leaving: true } };
export const counts = (changed = 0, completion = "2030-01-01T00:00:00.5") => ({
  ok: 2,
  changed,
  skipped: 0,
  failures: 0,
  completion,
});

/** Resolves to the answer's status and object. */
export type Api = (method: string, path: string, body?: object) => Promise<{ status: number; object: any }>;
/** What it does through `stranger` is done by someone else during the run. */
export type Playbook = (request: PlaybookRequest, api: Api, stranger: Api) => PlaybookResult | Promise<PlaybookResult>;

export function createSettings(entry: object = {}, flags: object = {}) {
  const places = { projects: [`${ROOT}test/fixtures/ansible`], env: {} };
  const watch = createWatchSchema(places).parse({
    group: "example.com",
    version: "v1",
    kind: "Site",
    role: "site",
    ...entry,
  });
  return resolveSettings(watch, options.parse({ maxConcurrentReconciles: 2, ...flags }), {});
}

/** The real controller and relay, with a function in place of Ansible. */
export function createOperator(playbook: Playbook, entry: object = {}, flags: object = {}) {
  const settings = createSettings(entry, flags);
  return defineOperator({
    controllers({ connection }) {
      const relay = new Relay(connection, true);
      return [
        createAnsibleController(settings, async (request) => {
          const { resource: owner, signal } = request;
          const createApi =
            (observer?: PlaybookRequest["observer"]): Api =>
            async (method, path, given) => {
              const headers = {
                "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
              };
              const call = { method, path, headers, body: Buffer.from(given ? JSON.stringify(given) : ""), signal };
              const { status, body } = await relay.forward(call, {
                owner,
                observer,
                signal,
                secrets: new Redactor(),
              });
              return { status, object: JSON.parse((body as Buffer).toString()) };
            };
          return playbook(request, createApi(request.observer), createApi());
        }),
      ];
    },
  });
}

/** As kubernetes.core.k8s does with a ConfigMap. Resolves to whether it wrote. */
export async function ensure(api: Api, name: string, data: object, namespace = "default") {
  const maps = `/api/v1/namespaces/${namespace}/configmaps`;
  const { status, object } = await api("GET", `${maps}/${name}`);
  if (JSON.stringify(object.data) === JSON.stringify(data)) return false;
  const written = await (status === 404
    ? api("POST", maps, { metadata: { name }, data })
    : api("PATCH", `${maps}/${name}`, { data }));
  if (written.status >= 300) throw new Error(written.object.message);
  return true;
}
