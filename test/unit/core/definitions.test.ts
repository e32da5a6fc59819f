import { EMPTY } from "rxjs";
import { describe, expect, it } from "vitest";
import * as x from "xstate";
import { z } from "zod";
import { defineController } from "../../../src/core/controller.ts";
import { ConfigMap, Deployment } from "../../../src/resource/built-in.ts";
import { defineResource } from "../../../src/resource/define-resource.ts";
import { externalResource } from "../../../src/resource/resource.ts";
import { chart, compile, DELETING, nest, Widget } from "./harness.ts";

const idle = (state: object, implementations?: object) => chart({ Idle: state, Next: {} }, {}, implementations);
const invoking = (src: unknown, rest: object = {}, state: object = {}) => idle({ invoke: { src, ...rest }, ...state });
const task = (options: object) => Widget.task(() => {}, options);
const regions = (event: string, second: unknown) =>
  chart({ Left: { on: { [event]: { actions: () => {} } } }, Right: { on: { [event]: second } } }, { type: "parallel" });
const ending = (event: string) => nest({ Live: { on: { [event]: "Gone" } }, Gone: { type: "final" } });
const promise = x.fromPromise(async () => {});
const fine = x.log("fine");

describe("Guarantee 9, a feature of XState either survives a restart or is refused", () => {
  it.each<[string, (bad: boolean) => x.AnyStateMachine]>([
    ["state Idle uses spawnChild", (bad) => idle({ entry: bad ? x.spawnChild(promise) : fine })],
    ["state Idle uses stopChild", (bad) => idle({ exit: bad ? x.stopChild("a") : x.cancel("a") })],
    [
      "state Idle uses sendTo",
      (bad) => idle({ on: { Go: { actions: bad ? x.sendTo("a", { type: "b" }) : x.raise({ type: "b" }) } } }),
    ],
    [
      "sendParent",
      (bad) =>
        idle({ after: { 1: { actions: "tell" } } }, { actions: { tell: bad ? x.sendParent({ type: "b" }) : fine } }),
    ],
    [
      "forwardTo",
      (bad) => idle({ initial: { target: "In", actions: bad ? x.forwardTo("a") : fine }, states: { In: {} } }),
    ],
    ["the machine's root uses spawnChild", (bad) => chart({ Idle: {} }, { entry: bad ? x.spawnChild(promise) : fine })],
    ["state Idle gives an actor a systemId", (bad) => invoking("work", bad ? { systemId: "a" } : { id: "a" })],
    ["state Idle invokes a machine", (bad) => invoking(bad ? x.createMachine({}) : promise)],
    [
      "an actor that is not a promise",
      (bad) => invoking(bad ? x.fromTransition((state) => state, 0) : x.fromCallback(() => {})),
    ],
    ['invokes "missing", which is not among the actors', (bad) => invoking(bad ? "missing" : "work")],
    ['the action "act", which was not given', (bad) => idle({ entry: "act" }, { actions: bad ? {} : { act() {} } })],
    [
      'the guard "ok", which was not given',
      (bad) => idle({ always: { guard: "ok", target: "Next" } }, { guards: bad ? {} : { ok: () => true } }),
    ],
    [
      '"wait", which is not among the delays',
      (bad) => idle({ after: { wait: "Next" } }, { delays: bad ? {} : { wait: 0 } }),
    ],
    [
      "has onSnapshot",
      (bad) =>
        invoking(
          (bad ? x.fromEventObservable : x.fromObservable)(() => EMPTY),
          { onSnapshot: "Next" },
        ),
    ],
    ["has the timeout 0", (bad) => invoking(task({ timeout: bad ? 0 : Infinity }))],
    [
      "cannot be tagged idempotent",
      (bad) => invoking("once", { onError: "Next" }, { tags: bad ? "idempotent" : "ready" }),
    ],
    ["needs an onError to receive Interrupted", (bad) => invoking("once", { onError: bad ? {} : "Next" })],
    [
      "needs an onError to receive Superseded",
      (bad) => invoking(task({ spec: "taken" }), bad ? {} : { onError: "Next" }),
    ],
    [
      "has meta.mesage, which has no effect",
      (bad) => idle({ meta: bad ? { mesage: "a" } : { wave: 1, messages: [] } }),
    ],
    ["has meta.Phase, which has no effect", (bad) => idle({ meta: bad ? { Phase: "a" } : { phase: "a" } })],
    ["Write meta.refusal", (bad) => idle({ on: { Go: { meta: bad ? { refusla: "a" } : { owner: "a" } } } })],
    ['Left and state Right both handle "resource.deleting"', (bad) => regions(DELETING, bad ? { actions: fine } : {})],
    ['it can finish in state Gone without "resource.deleting"', (bad) => chart(ending(bad ? "*" : DELETING).states)],
    [
      'it can finish without "resource.deleting"',
      (bad) => chart({ A: ending("Go"), B: ending(bad ? "Stop" : DELETING) }, { type: "parallel" }),
    ],
    [
      "it can finish in state Gone",
      (bad) => chart({ Outer: { ...ending(bad ? "Go" : DELETING), onDone: "Gone" }, Gone: { type: "final" } }),
    ],
    [
      'a whole number from 1 up, such as "2", not "1.2.0"',
      (bad) => chart({ Idle: {} }, { version: bad ? "1.2.0" : "12" }),
    ],
  ])("refuses a machine, but not its near miss: %s", (message, make) => {
    expect(() => compile(make(true))).toThrow(message);
    expect(compile(make(false)).name).toBe("widget.example.com");
  });

  it("tells XState's own kinds of actor apart", () => {
    const sources = [
      promise,
      x.fromCallback(() => {}),
      x.fromObservable(() => EMPTY),
      x.fromEventObservable(() => EMPTY),
    ];
    const { tasks } = compile(idle({ invoke: sources.map((src) => ({ src })) })).chart;
    expect([...tasks.values()]).toMatchObject([
      { id: "Idle/task", work: { type: "promise" } },
      { id: "Idle/task#2", work: { type: "callback" } },
      { id: "Idle/task#3", work: { type: "observable", emits: "snapshots" } },
      { id: "Idle/task#4", work: { type: "observable", emits: "events" } },
    ]);
  });
});

describe("defineController", () => {
  const memory = { checkpoint: "memory" };
  const watching = (value: string) => ({
    watches: [{ resource: ConfigMap, selector: { matchLabels: { a: value } }, map: () => [] }],
  });

  it.each<[string, object, object]>([
    ["needs a resource", { resource: undefined }, {}],
    ["and a machine", { machine: {} }, {}],
    ["its name must be like a host name", { name: "My Widgets" }, { name: "my-widgets" }],
    ["of up to 63 characters", { name: "a".repeat(64) }, { name: "a".repeat(63) }],
    ["history must be a whole number", { history: 101 }, { history: 100 }],
    ["history must be a whole number", { history: -1 }, { history: 0 }],
    ["concurrency must be a whole number", { concurrency: 0 }, { concurrency: 1 }],
    ["only matchLabels and matchExpressions", { selector: { app: "a" } }, { selector: { matchLabels: { app: "a" } } }],
    ["cannot be part of a label", watching("a,b"), watching("a.b")],
    [
      "needs a checkpoint in status",
      { machine: invoking("once", { onError: "Next" }), ...memory },
      { machine: invoking("work"), ...memory },
    ],
    ["Deployment has no room in status", { resource: Deployment }, { resource: Deployment, ...memory }],
    ["a metadata-only watch cannot read a checkpoint", { metadataOnly: true }, { metadataOnly: true, ...memory }],
    [
      "ConfigMap has no generation",
      { resource: ConfigMap, ...memory },
      { resource: ConfigMap, ...memory, fingerprint: () => 1 },
    ],
  ])("refuses options, but not their near miss: %s", (message, bad, good) => {
    const define = (options: object) => defineController({ resource: Widget, machine: idle({}), ...options });
    expect(() => define(bad)).toThrow(message);
    expect(define(good)).toHaveProperty("name");
  });

  it("derives the name and the finalizer from the group and kind, within a label's length", () => {
    expect(compile(idle({})).finalizer).toBe("kubactor.dev/widget.example.com");
    const names = ["com", "org"].map(
      (end) => compile(idle({}), { resource: externalResource(`${"a".repeat(60)}.${end}/v1`, "Widget") }).name,
    );
    expect(names.map((name) => name.length)).toEqual([63, 63]);
    expect(names[0]).not.toBe(names[1]);
  });
});

describe("defineResource", () => {
  const define = (fields: object) =>
    defineResource({ group: "example.com", version: "v1", kind: "Widget", spec: z.object({}), ...fields });

  it.each<[string, object, object]>([
    ["its kind must be a name in CamelCase", { kind: "widget" }, { kind: "Widget2" }],
    ["its kind must be a name in CamelCase", { kind: `W${"a".repeat(59)}` }, { kind: `W${"a".repeat(58)}` }],
    ["its group must be a domain with a dot", { group: "example" }, { group: "a.b-c.io" }],
    ['lower case, unlike "V1"', { version: "V1" }, { version: "v1alpha1" }],
    ['lower case, unlike "undefined"', { version: undefined }, {}],
    ['lower case, unlike "Widgets"', { plural: "Widgets" }, { plural: "widgetry" }],
    ['lower case, unlike "w_"', { shortNames: ["w_"] }, { shortNames: ["w"] }],
    ["its spec must be a zod schema", { spec: { size: z.number() } }, { spec: z.object({ size: z.number() }) }],
    [
      "a command's name must be one word",
      { commands: { [DELETING]: z.undefined() } },
      { commands: { "roll-back": z.undefined() } },
    ],
  ])("refuses a definition, but not its near miss: %s", (message, bad, good) => {
    expect(() => define(bad)).toThrow(message);
    expect(define(good)).toHaveProperty("apiVersion");
  });

  it("makes plurals by the regular rules", () => {
    const plurals = ["Widget", "Class", "Patch", "Policy", "Gateway"].map((kind) => define({ kind }).location?.plural);
    expect(plurals).toEqual(["widgets", "classes", "patches", "policies", "gateways"]);
  });

  it("has a sibling, externalResource, that refuses swapped arguments", () => {
    expect(() => externalResource("Certificate", "cert-manager.io/v1")).toThrow("needs an apiVersion and a kind");
    expect(externalResource("cert-manager.io/v1", "Certificate").location).toBeUndefined();
  });
});
