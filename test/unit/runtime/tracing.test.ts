import { ConfigMap, defineController, defineResource, Secret, TerminalError } from "kubactor";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { setup } from "xstate";
import { z } from "zod";
import { parseCheckpoint } from "../../../src/core/checkpoint/checkpoint.ts";
import { withHash } from "../../../src/kube/apply/applied.ts";
import { TRACEPARENT_ANNOTATION, withTraceparent } from "../../../src/kube/apply/traceparent.ts";
import { chooseExporters } from "../../../src/runtime/tracing/settings.ts";
import { startTracing } from "../../../src/runtime/tracing/start.ts";
import { defineTraced } from "../../fixtures/traced.ts";
import { startCollector, TRACE_OF_AN_APP } from "../../support/collector.ts";
import { createCluster } from "./in-memory.ts";

const { App, Volume, Registry, controllers } = defineTraced("trace.test");
const OUTSIDE = { trace: "0af7651916cd43dd8448eb211c80319c", span: "b7ad6b7169203331" };

async function setUp(env: Record<string, string> = {}, { answers = true, served = controllers } = {}) {
  const collector = await startCollector({ answers });
  for (const [name, value] of Object.entries({ ...collector.env, ...env })) vi.stubEnv(name, value);
  const cluster = createCluster(served);
  /** Resolves to a function that shuts the process down. */
  const start = async () => {
    const tracing = await startTracing(cluster.log);
    const runtime = cluster.start({ tracing });
    const stop = () => runtime.stop(5000).then(() => tracing?.shutDown());
    onTestFinished(stop);
    await runtime.started;
    return stop;
  };
  const settle = async () => {
    await cluster.until(App, "a", "Ready");
    await cluster.until(Registry, "main", "Open");
    await expect.poll(async () => (await cluster.get(Registry, "main")).status.mailbox).toBeUndefined();
  };
  const install = async (metadata = {}) => {
    await cluster.create(ConfigMap, "disk");
    await cluster.create(Registry, "main", { spec: {} });
    await cluster.until(Registry, "main", "Open");
    await cluster.create(App, "a", { metadata, spec: { size: 1 } });
    await settle();
  };
  return { collector, cluster, start, install, settle };
}

test("one trace covers a restart, a child resource, a child machine and a message", async () => {
  const { collector, cluster, start, settle } = await setUp({ OTEL_SERVICE_NAME: "shop" });
  const stopFirst = await start();
  await cluster.create(Registry, "main", { spec: {} });
  await cluster.create(App, "a", { spec: { size: 1 } });
  await cluster.until(Volume, "a", "Waiting");
  await stopFirst();
  const restart = Date.now();
  expect(collector.named("App start")).toEqual([]);

  const stop = await start();
  await cluster.create(ConfigMap, "disk");
  await settle();
  await stop();

  const root = collector.named("App start")[0]!;
  expect(collector.outline(root)).toEqual(TRACE_OF_AN_APP);
  expect(root).toMatchObject({
    resource: { "service.name": "shop" },
    attributes: { "kubactor.name": "a", "k8s.namespace.name": "default", "kubactor.outcome": "ready" },
  });
  const trace = collector.spans.filter(({ traceId }) => traceId === root.traceId);
  expect(trace.filter((span) => !collector.parentOf(span))).toEqual([root]);
  expect(new Set(collector.spans.map(({ spanId }) => spanId)).size).toBe(collector.spans.length);
  const waiting = collector.named("Waiting")[0]!;
  expect([waiting.start <= restart, waiting.end >= restart]).toEqual([true, true]);

  const parentsOf = (name: string) => new Set(collector.named(name).map((span) => collector.parentOf(span)?.name));
  expect(parentsOf("PATCH volumes")).toEqual(new Set(["task volume"]));
  expect(parentsOf("PUT apps/status")).toEqual(new Set(["App start"]));
  expect(collector.named("PATCH configmaps")[0]?.attributes).toMatchObject({
    "url.path": "/api/v1/namespaces/default/configmaps/a-layout",
    "http.response.status_code": 201,
  });
  const { traceId, spanId } = collector.named("task format")[0]!;
  expect(cluster.lines.find(({ msg }) => msg === "Formatting.")).toMatchObject({ trace_id: traceId, span_id: spanId });
  const transitions = cluster.lines.filter(({ controller, event }) => controller === "app.trace.test" && event);
  expect(new Set(transitions.map((line) => line.trace_id))).toEqual(new Set([root.traceId]));
});

test("a child joins its owner's trace only for the change that the owner made", async () => {
  const { collector, cluster, start, install, settle } = await setUp();
  const stopFirst = await start();
  await install();
  await cluster.patch(App, "a", { spec: { size: 2 } });
  await settle();
  await stopFirst();
  const stop = await start();
  await cluster.delete(Registry, "main");
  await cluster.patch(Volume, "a", { spec: { size: 3 } });
  await cluster.until(Volume, "a", "Ready");
  await stop();

  const [byOwner, ...others] = collector.spans.filter(({ name }) => /^Volume (?!start)/.test(name));
  expect(byOwner?.traceId).toBe(collector.named("App resource.changed")[0]?.traceId);
  expect(byOwner?.traceId).not.toBe(collector.named("App start")[0]?.traceId);
  expect(others.length).toBeGreaterThan(0);
  expect(others.filter(({ parentSpanId }) => parentSpanId)).toEqual([]);
});

test.for([
  [`00-${OUTSIDE.trace}-${OUTSIDE.span}-01`, OUTSIDE.span],
  ["nonsense", undefined],
])("an object that is created with the annotation %s has the parent %s", async ([traceparent, parent]) => {
  const { collector, start, install } = await setUp();
  const stop = await start();
  await install({ annotations: { [TRACEPARENT_ANNOTATION]: traceparent } });
  await stop();
  expect(collector.named("App start").map(({ parentSpanId }) => parentSpanId)).toEqual([parent]);
});

describe("writes", () => {
  async function listWrites(env: Record<string, string>) {
    const { cluster, start, install, settle } = await setUp(env);
    const writes: string[] = [];
    let stored = "";
    cluster.server.changes.subscribe(({ object }) => {
      if (object.kind !== "Event") writes.push(`${object.kind} ${object.metadata.name}`);
      stored += JSON.stringify(object);
    });
    const stopFirst = await start();
    await install();
    await stopFirst();
    writes.push("restart");
    const stop = await start();
    await cluster.patch(App, "a", { spec: { note: "The Volume is as before." } });
    await settle();
    await stop();
    return { writes, stored };
  }

  test("are the same with tracing as without, and without it nothing of a trace is stored", async () => {
    const off = await listWrites({ OTEL_SDK_DISABLED: "true" });
    const on = await listWrites({ OTEL_SDK_DISABLED: "false" });
    expect(on.writes.toSorted()).toEqual(off.writes.toSorted());
    expect(on.writes.slice(on.writes.indexOf("restart")).join()).not.toMatch(/Volume|ConfigMap/);
    expect(on.stored).toMatch(/"trace":.*traceparent/);
    expect(off.stored).not.toMatch(/"trace"|traceparent/);
  });

  test("of a child that repeat its body keep the annotation, and other kinds never get one", () => {
    const body = withHash({ apiVersion: Volume.apiVersion, kind: "Volume", metadata: { name: "a" } });
    const live: any = withTraceparent(Volume, body, undefined, "first");
    expect(live.metadata.annotations[TRACEPARENT_ANNOTATION]).toBe("first");
    expect(withTraceparent(Volume, body, live, "second")).toEqual(live);
    expect(withTraceparent(Volume, body, body as any, "second")).toBe(body);
    expect(withTraceparent(ConfigMap, body, undefined, "first")).toBe(body);
  });
});

test("a trace is an extra member of a checkpoint in format 1, and a damaged one stalls nothing", async () => {
  const { cluster, start, settle } = await setUp();
  const stop = await start();
  await cluster.create(Registry, "main", { spec: {} });
  await cluster.create(App, "a", { spec: { size: 1 } });
  await cluster.until(Volume, "a", "Waiting");
  await stop();
  const { trace, ...rest } = (await cluster.get(Volume, "a")).status.machine;
  expect([rest.format, trace.states.length]).toEqual([1, 1]);
  expect(parseCheckpoint({ ...rest, trace })).toEqual(parseCheckpoint(rest));

  await cluster.patch(Volume, "a", { status: { machine: { trace: { root: { traceparent: 7 } } } } }, "status");
  await start();
  await cluster.create(ConfigMap, "disk");
  await settle();
});

test("no secret reaches a span, and a deletion ends the spans that are open", async () => {
  const { collector, cluster, start } = await setUp();
  const stop = await start();
  await cluster.create(Secret, "login", { stringData: { password: "hunter2-s3cret" } });
  await cluster.create(ConfigMap, "disk");
  await cluster.create(Volume, "a", { spec: { size: 1 } });
  await expect.poll(() => collector.named("task format").length).toBeGreaterThan(1);
  await cluster.delete(Volume, "a");
  await expect.poll(() => collector.named("Volume start")[0]?.attributes["kubactor.outcome"]).toBe("stopped");
  await stop();
  expect(collector.named("task format")[0]?.status).toEqual({ code: 2, message: "[hidden] was refused." });
  expect(collector.named("GET configmaps")[0]?.attributes["url.path"]).toMatch(/configmaps\/\[hidden\]$/);
  expect(collector.requests.map(({ body }) => body).join()).not.toContain("s3cret");
});

test("a machine that never settles gets a new trace each hour, linked to the last", async () => {
  const Clock = defineResource({ group: "trace.test", version: "v1", kind: "Clock", spec: z.object({ n: z.int() }) });
  const machine = setup({ types: Clock.types() }).createMachine({
    context: ({ input }) => input,
    initial: "Ticking",
    states: { Ticking: { on: { "resource.changed": { target: "Ticking", reenter: true } } } },
  });
  const { collector, cluster, start } = await setUp({}, { served: [defineController({ resource: Clock, machine })] });
  const stop = await start();
  await cluster.create(Clock, "a", { spec: { n: 0 } });
  for (const n of [1, 2]) {
    await cluster.until(Clock, "a", "Ticking");
    cluster.clock.offset += 40 * 60_000;
    await cluster.patch(Clock, "a", { spec: { n } });
  }
  await cluster.until(Clock, "a", "Ticking");
  await cluster.delete(Clock, "a");
  await expect.poll(() => collector.named("Clock resource.changed")).toHaveLength(1);
  await stop();
  const [first, second] = [collector.named("Clock start")[0]!, collector.named("Clock resource.changed")[0]!];
  expect(first.attributes["kubactor.outcome"]).toBe("continued");
  expect(second.links).toMatchObject([{ traceId: first.traceId, spanId: first.spanId }]);
  expect(collector.named("Ticking").map(({ traceId }) => traceId)).toEqual(
    [first, first, second].map((it) => it.traceId),
  );
});

test("a schedule and a callback do not keep a trace open, and a terminal failure ends one as stalled", async () => {
  const Job = defineResource({ group: "trace.test", version: "v1", kind: "Nightly", spec: z.object({ n: z.int() }) });
  const machine = setup({
    types: Job.types(),
    actors: {
      night: Job.schedule(() => ({ cron: "0 3 29 2 *" })),
      listen: Job.callback(() => {}),
      work: Job.task(() => Promise.reject(new TerminalError("No way."))),
    },
  }).createMachine({
    context: ({ input }) => input,
    type: "parallel",
    states: {
      Listening: { invoke: { src: "listen" } },
      Work: {
        initial: "Idle",
        states: {
          Idle: { tags: "ready", invoke: { src: "night", onDone: "Busy" }, on: { "resource.changed": "Busy" } },
          Busy: { invoke: { src: "work", onDone: "Idle" } },
        },
      },
    },
  });
  const { collector, cluster, start } = await setUp({}, { served: [defineController({ resource: Job, machine })] });
  const stop = await start();
  await cluster.create(Job, "a", { spec: { n: 0 } });
  await expect.poll(() => collector.named("Nightly start")[0]?.attributes["kubactor.outcome"]).toBe("ready");
  await cluster.patch(Job, "a", { spec: { n: 1 } });
  await expect.poll(() => collector.named("Nightly resource.changed")).toHaveLength(1);
  await stop();
  const root = collector.named("Nightly resource.changed")[0]!;
  expect(root).toMatchObject({ status: { code: 2 }, attributes: { "kubactor.outcome": "stalled" } });
  expect(collector.outline(root).slice(1)).toEqual(["  Listening", "  Work", "    Work.Busy", "      task work"]);
  expect(collector.named("task listen").map(({ attributes }) => attributes["kubactor.outcome"])).toEqual(["aborted"]);
});

describe("settings", () => {
  test("send protobuf by default, with the given headers", async () => {
    const env = { OTEL_EXPORTER_OTLP_PROTOCOL: "", OTEL_EXPORTER_OTLP_HEADERS: "team=shop" };
    const { collector, start, install } = await setUp(env);
    const stop = await start();
    await install();
    await stop();
    const headers = { "content-type": "application/x-protobuf", team: "shop" };
    expect(collector.requests[0]).toMatchObject({ url: "/v1/traces", headers });
    expect(collector.requests.map(({ body }) => body).join()).toContain("App start");
  });

  test("choose the sampler", async () => {
    const env = { OTEL_TRACES_SAMPLER: "parentbased_always_off" };
    const { collector, start, install } = await setUp(env);
    const stop = await start();
    await install({ annotations: { [TRACEPARENT_ANNOTATION]: `00-${OUTSIDE.trace}-${OUTSIDE.span}-01` } });
    await stop();
    // The disk exists from the start, so the Volume never rests in Waiting.
    const expected = TRACE_OF_AN_APP.filter((line) => !line.endsWith("Waiting"));
    expect(collector.outline(collector.named("App start")[0]!)).toEqual(expected);
    expect(new Set(collector.spans.map(({ traceId }) => traceId))).toEqual(new Set([OUTSIDE.trace]));
  });

  const endpoint = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector:4318" };
  test.for([
    [{}, []],
    [{ OTEL_SERVICE_NAME: "shop", OTEL_EXPORTER_OTLP_ENDPOINT: " " }, []],
    [endpoint, ["http/protobuf"]],
    [{ ...endpoint, OTEL_TRACES_EXPORTER: "none" }, []],
    [{ ...endpoint, OTEL_SDK_DISABLED: "TRUE" }, []],
    [{ OTEL_TRACES_EXPORTER: "otlp, console" }, ["http/protobuf", "console"]],
    [
      { ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc", OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "http/json" },
      ["http/json"],
    ],
  ])("%j choose %j", ([env, exporters]) => {
    expect(chooseExporters(env as NodeJS.ProcessEnv)).toEqual(exporters);
  });

  test.for([
    ["OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", 'is "grpc"'],
    ["OTEL_TRACES_EXPORTER", "zipkin", 'has "zipkin"'],
    ["OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318", "is not a URL"],
  ] as const)("%s=%s is logged, and leaves tracing off", async ([name, value, fault]) => {
    const { cluster } = await setUp({ [name]: value });
    expect(await startTracing(cluster.log)).toBeUndefined();
    expect(cluster.lines.map(({ msg }) => msg)).toEqual([expect.stringContaining(`Tracing is off: ${name} ${fault}`)]);
  });
});

test("a collector that never answers holds up neither the machines nor the shutdown", async () => {
  const { collector, start, install } = await setUp(
    { OTEL_EXPORTER_OTLP_TIMEOUT: "600000", OTEL_BSP_EXPORT_TIMEOUT: "600000" },
    { answers: false },
  );
  const stop = await start();
  await install();
  await expect.poll(() => collector.requests.length).toBeGreaterThan(0);
  await stop();
});

test("a collector that is absent is logged once", async () => {
  const { collector, cluster, start, install } = await setUp({ OTEL_EXPORTER_OTLP_TIMEOUT: "100" });
  collector.close();
  const stop = await start();
  await install();
  await stop();
  await expect.poll(() => cluster.lines.filter(({ msg }) => msg.startsWith("Cannot send spans"))).toHaveLength(1);
});
