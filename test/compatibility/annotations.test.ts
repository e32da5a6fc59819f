import { describe, expect, test } from "vitest";
import { CHART_ANNOTATION, parseOutline } from "../../src/core/outline/format.ts";
import { convertObject } from "../../src/resource/conversion/convert.ts";
import { parseObject } from "../../src/resource/resource.ts";
import { Server } from "./servers.ts";
import { readStored } from "./stored.ts";

describe("the annotations of a converted object", () => {
  const [kept, failed] = readStored("0.2/converted.jsonl");
  const convert = (object: any, version: string): any => convertObject(Server.definition!, object, version);

  test("give back the fields that its version lacks, also after an edit", () => {
    const disks = [{ name: "data", class: "fast" }, { name: "logs" }];
    expect(convert(kept, "v1").spec).toEqual({ replicas: 3, zone: "east", disks });
    const edited = { ...kept, spec: { size: 5, disks: kept.spec.disks.toReversed() } };
    expect(convert(edited, "v1").spec).toEqual({ replicas: 5, zone: "east", disks: disks.toReversed() });
  });

  test("say why it could not be converted, and keep its spec", () => {
    expect(JSON.stringify(parseObject(Server, failed).invalid)).toContain("The size is negative");
    const { metadata, spec } = convert(failed, "v1alpha1");
    expect([metadata.annotations, spec]).toEqual([undefined, { size: -1 }]);
  });
});

describe("the outline in a CRD", () => {
  const texts = readStored("0.2/crd-metadata.jsonl").map(({ metadata }) => metadata.annotations[CHART_ANNOTATION]);
  const [servers, orders, compressed] = texts;

  test("opens whole, with its permit, schedule and child resource", () => {
    const outline = parseOutline(servers);
    expect(outline).toEqual(JSON.parse(servers));
    expect(outline.states.flatMap(({ timers = [], tasks = [] }) => [...timers, ...tasks])).toEqual([
      { name: "night", schedule: true },
      { name: "turn", permit: "backups" },
      { name: "copy", child: "ConfigMap" },
    ]);
  });

  test("opens whole, with its child machines and the kinds that it sends to", () => {
    const outline = parseOutline(orders);
    expect(outline).toEqual(JSON.parse(orders));
    expect(outline).toMatchObject({
      sends: [{ kind: "Ledger" }],
      machines: [{ names: ["line"] }, { names: ["line", "booking"] }],
    });
  });

  test("opens if it is compressed", () => {
    expect(compressed.length).toBeLessThan(1000);
    expect(parseOutline(compressed).states[1]).toMatchObject({ path: "Ready", description: "x".repeat(100_000) });
  });
});
