import { expect, test } from "vitest";
import { z } from "zod";
import { convertObject } from "../../../src/resource/conversion/convert.ts";
import { defineResource } from "../../../src/resource/define-resource.ts";
import { CHANGED, chart, note, StepHarness } from "../core/harness.ts";

type Fingerprint = (resource: any) => unknown;

const names = { group: "example.com", kind: "Widget" };
const oldSpec = z.object({ size: z.int(), legacy: z.string().optional() });
const Old = defineResource({ ...names, version: "v1alpha1", spec: oldSpec });
const New = defineResource({
  ...names,
  version: "v1",
  spec: z.object({ replicas: z.int(), zone: z.string().optional() }),
  previous: {
    v1alpha1: { spec: oldSpec, up: ({ size }) => ({ replicas: size }), down: ({ replicas }) => ({ size: replicas }) },
  },
});
const machine = chart({ Ready: { on: { [CHANGED]: { actions: note("changed") } } } });

/** An object that the old release has served, and that the new one has yet to take a step on. */
function upgrade(before: Fingerprint, fingerprint: Fingerprint = before) {
  const widget = new StepHarness(machine, { resource: Old, fingerprint: before });
  widget.object.apiVersion = Old.apiVersion;
  widget.object.metadata.labels = { team: "a" };
  widget.edit({ size: 4, legacy: "x" }).step();
  widget.object = convertObject(New.definition!, widget.object, "v1");
  return widget.restart(machine, { resource: New, fingerprint });
}

const countChanges = (widget: StepHarness) => (widget.step(), widget.context.notes?.length ?? 0);
const whole: Fingerprint = ({ spec, metadata }) => [spec, metadata.labels, metadata.annotations];

test.for<[string, Fingerprint, Fingerprint?]>([
  ["the spec", ({ spec }) => spec],
  ["a renamed field", ({ spec }) => ({ size: spec.size }), ({ spec, metadata }) => [spec.replicas, metadata.name]],
  ["the spec, labels and annotations", whole],
  ["annotations", ({ metadata }) => metadata.annotations],
])("conversion raises no change with a fingerprint of %s", ([, before, after]) => {
  const widget = upgrade(before, after);
  expect(countChanges(widget)).toBe(0);
  expect(widget.status).toMatchObject({ observedGeneration: 2, machine: { format: 1, observedIn: "v1" } });
  expect(widget.restart().step().result).toBe("unchanged");

  widget.object.metadata.annotations.note = "new";
  expect(countChanges(widget.edit({ replicas: 5 }))).toBe(1);
  expect(widget.status.machine.observedIn).toBe("v1");
});

test.for<[string, Fingerprint]>([
  ["the spec", ({ spec }) => spec],
  ["a field that only v1 has", ({ spec }) => spec.zone],
  ["the spec, labels and annotations", whole],
])("an edit during the upgrade is a change with a fingerprint of %s", ([, fingerprint]) => {
  expect(countChanges(upgrade(fingerprint).edit({ replicas: 4, zone: "west" }))).toBe(1);
});

test.for<Fingerprint>([whole, ({ metadata }) => ({ ...metadata }), ({ metadata }) => structuredClone(metadata).labels])(
  "so is a label that is removed, however the fingerprint reads it (%#)",
  (fingerprint) => {
    const widget = upgrade(fingerprint);
    delete widget.object.metadata.labels;
    expect(countChanges(widget)).toBe(1);
  },
);

test("a later release with another fingerprint and the same version raises a change, as for any kind", () => {
  const widget = upgrade(({ spec }) => spec);
  widget.step();
  expect(countChanges(widget.restart(machine, { resource: New, fingerprint: ({ spec }: any) => [spec, 2] }))).toBe(1);
});

test("an object that is converted only after a failure raises no change either", () => {
  const widget = upgrade(({ spec }) => spec);
  const { spec, metadata } = widget.object;
  const annotations = { "conversion.kubactor.dev/Failed": "It failed." };
  Object.assign(widget.object, { spec: undefined, metadata: { ...metadata, annotations } });
  expect(widget.step().stall?.reason).toBe("InvalidSpec");
  Object.assign(widget.object, { spec, metadata });
  expect(countChanges(widget)).toBe(0);
});
