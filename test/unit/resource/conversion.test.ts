import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { arbitraryValue } from "../../../src/analysis/arbitrary-value.ts";
import { convertObject } from "../../../src/resource/conversion/convert.ts";
import { defineResource } from "../../../src/resource/define-resource.ts";
import { parseJson, stringifyJson } from "../../../src/resource/formats/json-text.ts";
import { parseObject } from "../../../src/resource/resource.ts";

const FAILED = "conversion.kubactor.dev/Failed";
const KEPT = "conversion.kubactor.dev/v1";

function define(
  spec: z.ZodType,
  previous: Record<string, { spec: z.ZodType; up(spec: any): any; down(spec: any): any }>,
) {
  const kind = defineResource({ group: "example.com", version: "v1", kind: "Cluster", spec, previous });
  /** Converts as the webhook does, by way of JSON. */
  const to = (version: string, object: any): any =>
    parseJson(stringifyJson(convertObject(kind.definition!, object, version)));
  /** The spec in v1 after a client of v1alpha1 has edited it. */
  const editInOld = (given: object, edit: (old: any) => unknown) => {
    const old = to("v1alpha1", make("v1", given));
    edit(old.spec);
    return to("v1", old).spec;
  };
  return { kind, to, editInOld };
}

const make = (version: string, spec: unknown, annotations?: object): any => ({
  apiVersion: `example.com/${version}`,
  kind: "Cluster",
  metadata: { name: "one", ...(annotations && { annotations }) },
  ...(spec !== undefined && { spec }),
  status: { machine: { state: "Ready" } },
});

const SCHEMAS = {
  v1: z.object({
    replicas: z.int(),
    zone: z.string().optional(),
    tls: z.object({ secret: z.string(), issuer: z.string().optional() }).optional(),
    ports: z.array(z.object({ name: z.string().optional(), port: z.int(), tag: z.string().optional() })).optional(),
    labels: z.record(z.string(), z.string()).optional(),
  }),
  v1alpha1: z.object({
    size: z.int(),
    legacy: z.string().optional(),
    tls: z.object({ secret: z.string() }).optional(),
    ports: z.array(z.object({ name: z.string().optional(), port: z.int() })).optional(),
  }),
  v1beta1: z.object({ members: z.int(), zone: z.string().optional(), beta: z.boolean().optional() }),
};
// These pass on fields that the other version lacks, as a rest pattern does. The API server would prune those.
const { to, editInOld } = define(SCHEMAS.v1, {
  v1alpha1: {
    spec: SCHEMAS.v1alpha1,
    up: ({ size, ...rest }) => ({ replicas: size, ...rest }),
    down: ({ replicas, ...rest }) => ({ size: replicas, ...rest }),
  },
  v1beta1: {
    spec: SCHEMAS.v1beta1,
    up: ({ members, zone }) => ({ replicas: members, zone }),
    down: ({ replicas, zone }) => ({ members: replicas, zone }),
  },
});

describe("kept fields", () => {
  test("an object that loses nothing gets no annotation, and only its spec changes", () => {
    expect(to("v1", make("v1alpha1", { size: 4 }, { note: "x" }))).toEqual(make("v1", { replicas: 4 }, { note: "x" }));
  });

  test("survive an edit of another field, and go with the object around them", () => {
    const given = { replicas: 3, zone: "west", tls: { secret: "a", issuer: "ca" } };
    expect(editInOld(given, (old) => ((old.size = 5), (old.tls.secret = "b")))).toEqual({
      replicas: 5,
      zone: "west",
      tls: { secret: "b", issuer: "ca" },
    });
    expect(editInOld(given, (old) => delete old.tls)).toEqual({ replicas: 3, zone: "west" });
  });

  test("of one previous version survive edits in the current one and in a third", () => {
    const current = to("v1", make("v1alpha1", { size: 1, legacy: "x" }));
    current.spec.labels = { a: "b" };
    const beta = to("v1beta1", current);
    Object.assign(beta.spec, { members: 2, beta: true });
    const alpha = to("v1alpha1", beta);
    expect(alpha.spec).toEqual({ size: 2, legacy: "x" });
    expect(to("v1", alpha).spec).toEqual({ replicas: 2, labels: { a: "b" } });
    expect(to("v1beta1", alpha).spec).toEqual({ members: 2, beta: true });
  });

  test("never override an edit, and the others still return", () => {
    const { editInOld } = define(SCHEMAS.v1.extend({ paused: z.boolean().optional() }), {
      v1alpha1: {
        spec: SCHEMAS.v1alpha1,
        up: ({ size }) => ({ replicas: size }),
        down: ({ replicas, paused }) => ({ size: paused ? 0 : replicas }),
      },
    });
    const given = { replicas: 3, paused: true, zone: "west" };
    expect(editInOld(given, () => {})).toEqual(given);
    expect(editInOld(given, (old) => (old.size = 5))).toEqual({ replicas: 5, zone: "west" });
  });

  test("include integers beyond 2^53, and survive in a spec that breaks its schema", () => {
    const given = { replicas: 9007199254740993n, ports: [{ port: 9007199254740995n, tag: "t" }], zone: "west" };
    expect(to("v1alpha1", make("v1", given)).spec).toEqual({
      size: given.replicas,
      ports: [{ port: 9007199254740995n }],
    });
    expect(editInOld(given, (old) => (old.size = 1))).toEqual({ ...given, replicas: 1 });
  });

  test("include the spelling of a value that the schema transforms", () => {
    const spec = z.object({ host: z.string().toLowerCase() });
    const { editInOld } = define(spec, { v1alpha1: { spec, up: (same) => same, down: (same) => same } });
    expect(editInOld({ host: "Example.COM" }, () => {})).toEqual({ host: "Example.COM" });
  });

  test.for([
    "",
    "{",
    "null",
    '[{"path":"zone"}]',
    '[{"path":[],"value":{"replicas":9}}]',
    '[{"path":["__proto__","zone"],"value":"x"},{"path":["__proto__"],"value":{"zone":"x"}}]',
    '[{"path":["replicas","deep"],"value":1},{"path":["unknown"],"value":1}]',
    '[{"path":["replicas"],"value":9,"converted":2}]',
  ])("from the damaged annotation %j change nothing", (text) => {
    expect(to("v1", make("v1alpha1", { size: 2 }, { [KEPT]: text }))).toEqual(make("v1", { replicas: 2 }));
    expect({}).not.toHaveProperty("zone");
  });
});

describe("lists", () => {
  const [a, b, c] = ["a", "b", "c"].map((name, port) => ({ name, port, tag: name.toUpperCase() }));
  const editPorts = (ports: unknown[], edit: (ports: any[]) => unknown, edited = editInOld) =>
    edited({ replicas: 1, ports }, (old) => edit(old.ports)).ports;
  const withDown = (change: (ports: any[]) => unknown) =>
    define(SCHEMAS.v1, {
      v1alpha1: {
        spec: SCHEMAS.v1alpha1,
        up: ({ size, ports }) => ({ replicas: size, ports }),
        down: ({ replicas, ports }) => ({ size: replicas, ports: change(ports) }),
      },
    }).editInOld;

  test("an item keeps its fields by its name when the list is reordered, edited and extended", () => {
    const edit = (ports: any[]) => ports.splice(0, 3, { name: "c", port: 9 }, { name: "d", port: 1 }, ports[0]);
    expect(editPorts([a, b, c], edit)).toEqual([{ ...c, port: 9 }, { name: "d", port: 1 }, a]);
  });

  test("an item with no name keeps them if it is unchanged, or edited in its place", () => {
    const ports = [1, 2].map((port) => ({ port, tag: `t${port}` }));
    expect(editPorts(ports, (old) => old.shift())).toEqual([ports[1]]);
    expect(editPorts(ports, (old) => (old[0].port = 7))).toEqual([{ port: 7, tag: "t1" }, ports[1]]);
  });

  test("items do not swap their fields if down sorts them", () => {
    const sorting = withDown((ports) => ports.toSorted((x, y) => x.port - y.port));
    expect(editPorts([b, a], (old) => old.pop(), sorting)).toEqual([a]);
  });

  test("an item that down leaves out survives an edit of the others", () => {
    const filtering = withDown((ports) => ports.filter(({ tag }) => tag !== "B"));
    expect(editPorts([a, b, c], (old) => (old[1].port = 9), filtering)).toEqual([a, b, { ...c, port: 9 }]);
    const unnamed = [a!, b!, c!].map(({ port, tag }) => ({ port, tag }));
    expect(editPorts(unnamed, (old) => old.push({ port: 9 }), filtering)).toEqual([...unnamed, { port: 9 }]);
  });

  test("a list that becomes a map keeps its order, although the API server sorts the keys", () => {
    const { to } = define(z.object({ names: z.array(z.string()) }), {
      v1alpha1: {
        spec: z.object({ names: z.record(z.string(), z.boolean()) }),
        up: ({ names }) => ({ names: Object.keys(names) }),
        down: ({ names }) => ({ names: Object.fromEntries(names.map((name: string) => [name, true])) }),
      },
    });
    const old = to("v1alpha1", make("v1", { names: ["b", "a"] }));
    expect(to("v1", { ...old, spec: { names: { a: true, b: true } } }).spec).toEqual({ names: ["b", "a"] });
  });
});

describe("defaults", () => {
  const { to } = define(z.object({ replicas: z.int().default(3), tier: z.string().default("basic") }), {
    v1alpha1: {
      spec: z.object({ size: z.int().default(3) }),
      up: ({ size }) => ({ replicas: size }),
      down: ({ replicas }) => ({ size: replicas }),
    },
  });

  test("those of the new version are filled in, so that the next write does not change the spec", () => {
    expect(to("v1", make("v1alpha1", { size: 3 }))).toEqual(make("v1", { replicas: 3, tier: "basic" }));
  });

  test("one that a server-side apply has taken out stays out", () => {
    expect(to("v1", make("v1alpha1", {})).spec).toEqual({ tier: "basic" });
  });

  test("an object with no spec gets none", () => {
    expect(to("v1", make("v1alpha1", undefined))).toEqual(make("v1", undefined));
  });
});

describe("a function that fails", () => {
  const withFunctions = (functions: object) =>
    define(z.object({ replicas: z.int().default(3), zone: z.string().optional() }), {
      v1alpha1: {
        spec: z.object({ size: z.int(), legacy: z.string().optional() }),
        up: ({ size }) => ({ replicas: size }),
        down: ({ replicas }) => ({ size: replicas }),
        ...functions,
      },
    });
  const boom = () => {
    throw new Error("boom");
  };
  const mended = withFunctions({});

  test.for([
    ["throws", boom, "boom"],
    ["rejects", async () => boom(), "the function must return a spec at once"],
    ["returns nothing", () => {}, "the function must return a spec at once"],
  ] as const)("if up %s, the object is invalid and keeps its spec in the old version", ([, up, cause]) => {
    const { kind, to } = withFunctions({ up });
    const old = mended.to("v1alpha1", make("v1", { replicas: 4, zone: "west" }));
    const failed = to("v1", old);
    expect(failed).not.toHaveProperty("spec");
    expect(parseObject(kind, failed).invalid).toBe(
      `The spec cannot be converted from v1alpha1 to v1: ${cause}. Correct it in v1alpha1.`,
    );
    expect(to("v1alpha1", failed)).toEqual(old);
    expect(mended.to("v1", mended.to("v1alpha1", failed))).toEqual(make("v1", { replicas: 4, zone: "west" }));
  });

  test("a spec that is written over a failed one does not pass for converted", () => {
    const { to } = withFunctions({ down: boom });
    const failed = to("v1alpha1", make("v1", { replicas: 4 }));
    expect(to("v1", failed)).toEqual(make("v1", { replicas: 4 }));
    expect(to("v1", { ...failed, spec: { size: 1 } }).metadata.annotations).toHaveProperty([FAILED]);
  });

  test("if only down throws, up succeeds and loses nothing", () => {
    const stored = withFunctions({ down: boom }).to("v1", make("v1alpha1", { size: 4, legacy: "x" }));
    expect(stored.spec).toEqual({ replicas: 4 });
    stored.spec.replicas = 5;
    expect(mended.to("v1alpha1", stored)).toEqual(make("v1alpha1", { size: 5, legacy: "x" }));
  });

  test("a version that the kind lacks is an error", () => {
    expect(() => to("constructor", make("v1", { replicas: 1 }))).toThrow('Cluster has no version "constructor".');
  });
});

describe("for any spec", () => {
  const versions = Object.keys(SCHEMAS) as (keyof typeof SCHEMAS)[];
  const specOf = (version: keyof typeof SCHEMAS) => arbitraryValue(SCHEMAS[version], "spec");
  const sampling = { seed: 7, numRuns: 200 };

  test.for(versions)("of %s, any way through the versions leads back to it", (home) => {
    const property = fc.property(
      specOf(home),
      fc.array(fc.constantFrom(...versions), { maxLength: 5 }),
      (spec, way) => {
        const returned = [...way, home].reduce((object, version) => to(version, object), make(home, spec));
        expect(returned.spec).toEqual(spec);
      },
    );
    fc.assert(property, sampling);
  });

  test("written over an object in v1alpha1, it reads back as written, and what only v1 has at the top stays", () => {
    const property = fc.property(specOf("v1"), specOf("v1alpha1"), (before: any, written) => {
      const stored = to("v1", { ...to("v1alpha1", make("v1", before)), spec: written });
      expect(to("v1alpha1", stored).spec).toEqual(written);
      expect([stored.spec.zone, stored.spec.labels]).toEqual([before.zone, before.labels]);
      expect(SCHEMAS.v1.safeParse(stored.spec).error).toBeUndefined();
    });
    fc.assert(property, sampling);
  });
});
