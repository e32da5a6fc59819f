import { Secret } from "kubactor";
import type { Cluster } from "kubactor/testing";
import { expect, test } from "vitest";
import { Budget } from "../../../machines/secretgen/jsonpath/evaluate.ts";
import { expandExpressions } from "../../../machines/secretgen/template/expand.ts";
import { SecretTemplate } from "../../../machines/secretgen/template/resource.ts";
import { add, dataOf, outcomeOf, play, SUCCEEDED, writesDuring } from "./support.ts";

const input = (name: string, of = name) => ({ name, ref: { apiVersion: "v1", kind: "Secret", name: of } });
const template = (cluster: Cluster, given?: object, inputResources = [input("db")]) =>
  add(cluster, SecretTemplate, "out", { spec: { inputResources, template: given } });
const source = (cluster: Cluster) =>
  add(cluster, Secret, "db", { data: { binary: "/w==" }, stringData: { a: "hunt", password: "hunter2" } });

test.for([
  ["a $( .x.name ) b", "a web b"],
  ["$(.x.ports[?(@.name=='b')].port)", "2"],
  ["$(.x.name $$ $(", "$(.x.name $$ $("],
  ["{.x.name}", "web"],
  ['{"host": "$(.x.name)", "all": {}}', '{"host": "web", "all": {}}'],
  ["$(range .x.ports[*])$(.name),$(end)", "a,b,"],
  ["$(.x.tricky)", "$(.x.name){.x.name}"],
] as const)("%s gives %s", ([text, result]) => {
  const ports = [
    { name: "a", port: 1 },
    { name: "b", port: 2 },
  ];
  expect(expandExpressions(text, { x: { name: "web", ports, tricky: "$(.x.name){.x.name}" } }, new Budget())).toBe(
    result,
  );
});

test.for([
  ["$(.x[*].id)", "5 9007199254740992 9007199254740993"],
  ["$(.x[2])", '{"id":9007199254740993}'],
  ["$(.x[?(@.id==9007199254740993)].id)", "9007199254740993"],
  ["$(.x[?(@.id<9007199254740993)].id)", "5 9007199254740992"],
] as const)("%s keeps every digit of an integer beyond 2^53", ([text, result]) => {
  const x = [{ id: 5 }, { id: 9007199254740992 }, { id: 9007199254740993n }];
  expect(expandExpressions(text, { x }, new Budget())).toBe(result);
});

test.for([
  [`$(${".a".repeat(3000)})`, "an expression is longer than 4096 characters"],
  ["$(range .x)".repeat(20), "ranges are nested more than 16 deep"],
  ["$(.x.large)".repeat(20), "the output is more than the 1 MiB"],
  [`$(.x${"[0,0,0,0]".repeat(12)})`, "the expressions visit more than a million values"],
] as const)("a template past a limit is refused (%#)", ([text, message]) => {
  const nested = JSON.parse(`${"[".repeat(20)}1${"]".repeat(20)}`);
  const x = text.includes("[0") ? nested : { large: "x".repeat(100_000) };
  expect(() => expandExpressions(text, { x }, new Budget())).toThrow(message);
});

test("a template waits for its input, follows it, takes a new type, and keeps its Secret through a failure", () =>
  play(async (cluster) => {
    await template(cluster, {
      metadata: { labels: { from: "$(.db.metadata.name)" } },
      data: { decoded: "$(.db.data.password)", both: btoa("data") },
      stringData: { encoded: "$(.db.data.password)", plain: "$(.db.stringData.password)", both: "stringData" },
    });
    expect(await outcomeOf(cluster, SecretTemplate, "out")).toBe(
      'cannot fetch input resource db: secrets "db" not found',
    );
    await source(cluster);
    const data = { decoded: "hunter2", encoded: btoa("hunter2"), plain: "hunter2", both: "stringData" };
    expect(await dataOf(cluster, "out")).toEqual(data);
    expect(await writesDuring(cluster, () => cluster.restart())).toEqual([]);

    await cluster.edit(Secret, "db", { data: { password: btoa("changed") } });
    await cluster.edit(SecretTemplate, "out", { spec: { template: { type: "example.com/other" } } });
    const secret = await cluster.get(Secret, "out");
    expect(secret).toMatchObject({
      type: "example.com/other",
      data: { plain: btoa("changed") },
      metadata: { labels: { from: "db" } },
    });
    await cluster.delete(Secret, "db");
    expect((await cluster.get(SecretTemplate, "out"))!.status).toMatchObject({
      secret: { name: "out" },
      conditions: [{ type: "ReconcileFailed" }],
    });
    expect(await cluster.get(Secret, "out")).toEqual(secret);
  }));

test("an input that an earlier one names is followed too", () =>
  play(async (cluster) => {
    await add(cluster, Secret, "pointer", { metadata: { labels: { to: "db" } } });
    const inputs = [input("pointer"), input("it", "$(.pointer.metadata.labels.to)")];
    await template(cluster, { data: { key: "$(.it.data.password)" } }, inputs);
    await source(cluster);
    expect([await dataOf(cluster, "out"), await outcomeOf(cluster, SecretTemplate, "out")]).toEqual([
      { key: "hunter2" },
      SUCCEEDED,
    ]);
  }));

test.for([
  [{ stringData: { a: "$(.db.stringData.binary)" } }, undefined, "templating stringData: binary is not text"],
  [undefined, undefined, "spec.template: must be given"],
  [{ stringData: { a: "$(.db.data.none)" } }, undefined, "templating stringData: none is not found"],
  [
    { data: { a: "$(.db.stringData.password)" } },
    undefined,
    /^templating data: failed decoding base64 from a Secret: /,
  ],
  [
    { metadata: { labels: { a: "$(.db.stringData.password)!" } } },
    undefined,
    /^creating\/updating secret: .*\[hidden\]!/,
  ],
  [{}, [input("db"), input("b", "$(.db.stringData.password)")], /^cannot fetch input resource \[hidden\]/],
  [{}, [input("b", "$(.a.b)")], "unable to resolve input resource b: a is not found"],
  [
    {},
    [{ name: "a", ref: { apiVersion: "v1", kind: "ConfigMap", name: "a" } }],
    "unable to load non-secrets without a specified serviceaccount",
  ],
] as [object | undefined, any, string | RegExp][])(
  "a failure has its message, and shows no value (%#)",
  ([given, inputs, message]) =>
    play(async (cluster) => {
      await source(cluster);
      await template(cluster, given, inputs);
      expect(await outcomeOf(cluster, SecretTemplate, "out")).toMatch(message);
      const shown = [
        (await cluster.get(SecretTemplate, "out"))!.status,
        await cluster.events(SecretTemplate, "out"),
        cluster.trace(),
      ];
      expect(JSON.stringify(shown)).not.toMatch(/er2|aHVudGVyMg/);
    }),
);

test("a template does not take over a Secret that is not its own", () =>
  play(async (cluster) => {
    await add(cluster, Secret, "out", { stringData: { key: "theirs" } });
    await template(cluster, { stringData: { key: "rendered" } }, []);
    expect(await outcomeOf(cluster, SecretTemplate, "out")).toMatch(/^creating\/updating secret: .* is not ours/);
    expect(await dataOf(cluster, "out")).toEqual({ key: "theirs" });
  }));

test("templates that come to read each other stop, and say why", () =>
  play(async (cluster) => {
    await template(cluster, { stringData: { v: "a" } }, []);
    const echo = (of: string) => ({
      inputResources: [input("it", of)],
      template: { stringData: { v: "a$(.it.stringData.v)" } },
    });
    await add(cluster, SecretTemplate, "other", { spec: echo("out") });
    await cluster.edit(SecretTemplate, "out", { spec: echo("other") });
    expect(await outcomeOf(cluster, SecretTemplate, "out")).toMatch(/lead back to this template's own Secret/);
    expect([await dataOf(cluster, "out"), await dataOf(cluster, "other")]).toEqual([{ v: "a" }, { v: "aa" }]);
  }));
