import { randomBytes } from "node:crypto";
import { afterAll, beforeAll, describe, expect, inject, vi } from "vitest";
import { connect } from "../../../src/kube/transport/connect.ts";
import type { Connection } from "../../../src/kube/transport/connection.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import type { Manifest } from "../../../src/resource/crd/admission-policy.ts";
import { MemoryServer } from "../../../src/testing/memory-server/server.ts";

export const unique = (prefix: string) => `${prefix}-${randomBytes(4).toString("hex")}`;

/** `expect.poll` needs to know its test, which a hook and a concurrent test cannot tell it. */
export const eventually = (check: () => Promise<void>) => vi.waitFor(check, { timeout: 60_000, interval: 25 });

const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

const text = { type: "string" };
const integer = { type: "integer" };
const object = (properties: object, rest = {}) => ({ type: "object", properties, ...rest });

export const SCHEMA = object({
  spec: object({
    text,
    size: { ...integer, minimum: 1, maximum: 9 },
    colour: { ...text, enum: ["red", "blue"] },
    code: { ...text, pattern: "^[a-z]+$", minLength: 2, maxLength: 4 },
    port: { "x-kubernetes-int-or-string": true },
    maybe: { ...text, nullable: true },
    tuning: object({ level: { ...integer, default: 3 }, note: text }),
    owner: object({ name: text }, { required: ["name"] }),
    either: object({ a: text, b: text }, { oneOf: [{ required: ["a"] }, { required: ["b"] }] }),
    args: { type: "array", items: text, maxItems: 3 },
    tags: { type: "array", items: text, "x-kubernetes-list-type": "set" },
    parts: {
      type: "array",
      items: object({ name: text, size: integer, note: text }, { required: ["name"] }),
      "x-kubernetes-list-type": "map",
      "x-kubernetes-list-map-keys": ["name"],
    },
    env: { type: "object", additionalProperties: text },
    whole: { type: "object", additionalProperties: text, "x-kubernetes-map-type": "atomic" },
    free: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
  }),
  status: object({ phase: text, seen: { ...integer, default: -1 } }, { default: { seen: -1 } }),
});

export function crdOf(group: string, kind: string, version: object = {}, spec: object = {}) {
  const plural = `${kind.toLowerCase()}s`;
  const v1 = {
    name: "v1",
    served: true,
    storage: true,
    subresources: { status: {} },
    schema: { openAPIV3Schema: SCHEMA },
  };
  return {
    apiVersion: "apiextensions.k8s.io/v1" as const,
    kind: "CustomResourceDefinition" as const,
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions: [{ ...v1, ...version }], ...spec },
  };
}

type Query = Record<string, string | number | boolean>;
export type Reply = { code: number; body: any };

/** Bare HTTP, so that nothing of the runtime's client stands between a test and the server. */
function speak(connection: Connection) {
  const open = (method: string, path: string, query: Query, body: unknown, headers = {}, signal?: AbortSignal) =>
    connection.send({
      method,
      path: `${path}?${new URLSearchParams(Object.entries(query).map(([key, value]) => [key, `${value}`]))}`,
      headers: { accept: "application/json", "content-type": "application/json", ...headers },
      body: body === undefined ? undefined : JSON.stringify(body),
      longLived: "watch" in query,
      signal,
    });
  const send = async (
    method: string,
    path: string,
    query: Query = {},
    body?: unknown,
    headers = {},
  ): Promise<Reply> => {
    const response = await open(method, path, query, body, headers);
    let answer = "";
    for await (const chunk of response.body) answer += chunk;
    return { code: response.status, body: answer.startsWith("{") ? JSON.parse(answer) : answer };
  };

  const collection = (path: string, type: { apiVersion: string; kind: string }) => {
    const whole = (name: string, content: any) => ({ ...type, ...content, metadata: { name, ...content.metadata } });
    const write = (method: string, target: string, body: unknown, query: Query = {}, media = "json") =>
      send(method, target, { fieldManager: "test", ...query }, body, { "content-type": `application/${media}` });
    /** `target` is a name, or `name/status`. */
    const nameIn = (target: string) => target.split("/")[0];
    return {
      path,
      get: (name: string) => send("GET", `${path}/${name}`),
      list: (query?: Query, headers?: object) => send("GET", path, query, undefined, headers),
      create: (name: string, content = {}, query?: Query) => write("POST", path, whole(name, content), query),
      put: (target: string, content: object, query?: Query) =>
        write("PUT", `${path}/${target}`, whole(nameIn(target), content), query),
      merge: (target: string, body: object, query?: Query) =>
        write("PATCH", `${path}/${target}`, body, query, "merge-patch+json"),
      patch: (target: string, body: object[], query?: Query) =>
        write("PATCH", `${path}/${target}`, body, query, "json-patch+json"),
      apply: (target: string, content = {}, query?: Query) =>
        write("PATCH", `${path}/${target}`, whole(nameIn(target), content), query, "apply-patch+yaml"),
      delete: (name: string, options?: object) => send("DELETE", `${path}/${name}`, {}, options),
      async untilGone(name: string) {
        await eventually(async () => expect((await this.get(name)).code).toBe(404));
      },
      /** Opens a watch, and reads so many events or to its end. */
      async watch(query: Query, headers?: object) {
        const stop = new AbortController();
        const response = await open("GET", path, { watch: 1, ...query }, undefined, headers, stop.signal);
        return async (count = Infinity): Promise<any[]> => {
          let lines = "";
          for await (const chunk of response.body) if ((lines += chunk).split("\n").length > count) break;
          stop.abort();
          return lines
            .split("\n")
            .slice(0, -1)
            .slice(0, count)
            .map((line) => JSON.parse(line));
        };
      },
    };
  };
  return { send, collection };
}

/** A server with a `Thing` CRD in the group given, which is installed over the API like any other. */
export async function openServer(which: string, group = `${unique("contract")}.test`) {
  const memory = which === "memory" ? new MemoryServer(realEnvironment()) : undefined;
  const connection = memory?.connect() ?? (await connect({ kubeconfig: inject("cluster").kubeconfig }));
  const { send, collection } = speak(connection);
  const crds = collection(CRDS, { apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition" });
  const namespaces = collection("/api/v1/namespaces", { apiVersion: "v1", kind: "Namespace" });
  const install = async (crd: ReturnType<typeof crdOf>) => {
    ok(await crds.apply(crd.metadata.name, crd));
    await eventually(async () =>
      expect((await send("GET", `/apis/${group}/v1/${crd.spec.names.plural}`)).code).toBe(200),
    );
  };
  await install(crdOf(group, "Thing"));

  const within = (namespace: string | undefined) => {
    const of = (apiVersion: string, kind: string, plural = `${kind.toLowerCase()}s`) => {
      const root = `/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}`;
      return collection(`${root}${namespace ? `/namespaces/${namespace}` : ""}/${plural}`, { apiVersion, kind });
    };
    return {
      namespace,
      of,
      things: of(`${group}/v1`, "Thing"),
      maps: of("v1", "ConfigMap"),
      secrets: of("v1", "Secret"),
    };
  };
  return {
    group,
    send,
    crds,
    namespaces,
    install,
    within,
    /** A new namespace, so that tests can run side by side. */
    async fresh(name = unique("contract")) {
      ok(await namespaces.create(name));
      return within(name);
    },
    /** The real server takes a moment to begin enforcing them. */
    async addDeletionPolicies(manifests: Manifest[]) {
      if (memory) return memory.setDeletionPolicies(manifests);
      for (const manifest of manifests) {
        const plural = manifest.kind.toLowerCase().replace(/y$/, "ie");
        ok(await within(undefined).of(manifest.apiVersion, manifest.kind, `${plural}s`).create("", manifest));
      }
    },
    /** The real server remembers nothing from before a kind was installed, so it needs no telling. */
    forget: () => memory?.compact(),
    close: () => connection.close(),
  };
}

export type Server = Awaited<ReturnType<typeof openServer>>;

/** Declares the same tests for both servers. `server` is filled in before they run. */
export function onBothServers(declare: (server: Server) => void) {
  describe.concurrent.each(["memory", "real"])("%s", (which) => {
    const server = {} as Server;
    beforeAll(async () => void Object.assign(server, await openServer(which)));
    afterAll(() => server.close());
    declare(server);
  });
}

/** The body of a reply that must be a success. */
export function ok({ code, body }: Reply) {
  if (code >= 300) throw new Error(`Expected a success, and got ${code}: ${body.message ?? body}`);
  return body;
}

/** A refusal on one line: its code, reason and message. */
export const refusal = ({ code, body }: Reply) => `${code} ${body.reason ?? "-"}: ${body.message}`;

/** The real server checks some things twice, and then names them twice. */
export const faultyFields = ({ body }: Reply) => [...new Set(body.details?.causes?.map(({ field }: any) => field))];

export const namesIn = (reply: Reply) => ok(reply).items.map(({ metadata }: any) => metadata.name);

/** The managed fields of an object, by manager, operation and subresource. */
export const ownersOf = ({ metadata }: any) =>
  Object.fromEntries(
    (metadata.managedFields ?? []).map(({ manager, operation, subresource, fieldsV1 }: any) => [
      [manager, operation, subresource].filter(Boolean).join(" "),
      fieldsV1,
    ]),
  );
