import { expect, test } from "vitest";
import { parseHclOutline } from "../../machines/terraform/step/terraform/hcl.ts";
import { truncate, BoundedLog } from "../../machines/terraform/step/log.ts";
import { listChanges } from "../../machines/terraform/step/plan/plan-json.ts";
import { Redaction } from "../../machines/terraform/step/redaction.ts";
import { StateStore } from "../../machines/terraform/tasks/state-store.ts";

const stateStore = (name: string, namespace: string) =>
  new StateStore({ metadata: { name, namespace } } as any, undefined as any, "tfstate-");

test("where a claim's state is kept never changes", () => {
  expect(stateStore("claim", "team")).toMatchObject({
    namespace: "tfstate-team",
    names: { state: "tfstate-default-claim-kdd1b3c312cf7" },
  });
});

test("long and similar names get valid places of their own", () => {
  const long = "a".repeat(62);
  const stores = [
    stateStore("a.b", `${long}1`),
    stateStore("a-b", `${long}2`),
    stateStore(`${long}.x`, "n"),
    stateStore(`${long}.y`, "n-1"),
  ];
  const names = stores.flatMap(({ namespace, key }) => [namespace, key]);
  expect(new Set(names).size).toBe(8);
  for (const name of names) expect(name).toMatch(/^[a-z][-a-z0-9]{0,61}[a-z0-9]$/);
});

test("a log is cut to its limit in bytes, keeps both ends, and loses colours", () => {
  const text = truncate(`\u001b[1mfirst\r\n${"é🔑".repeat(10_000)}last`, 1000);
  expect(Buffer.byteLength(text)).toBeLessThanOrEqual(1000);
  expect(text).toMatch(/^first\n[^]*\[… \d+ bytes are left out here. They are not kept. …\][^]*last$/);
});

const createRedactor = (...values: string[]) => {
  const redaction = new Redaction();
  redaction.add(values);
  return redaction.redact;
};

test("no cut of a long log leaves part of a secret, and the gap counts all that is missing", () => {
  const log = new BoundedLog(createRedactor("QZQZQZQZQZ"));
  const lines = Array.from({ length: 200_000 }, (_, line) => `${line} QZQZQZQZQZ`);
  for (const line of lines) log.add(line);
  expect(log.text()).toMatch(/^0 \(sensitive value\)\n[^QZ]*199999 \(sensitive value\)$/);
  const [head, missing, tail] = log.text(1000).split(/\n\[… (\d+) bytes.*\n/);
  const whole = lines.join("\n").replaceAll("QZQZQZQZQZ", "(sensitive value)");
  expect(head!.length + Number(missing) + tail!.length).toBe(whole.length);
});

test.for([
  ["7", "pin = 7", "pin = (sensitive value)"],
  ["a\n", "x a", "x (sensitive value)"],
  ['"', 'x \\"', "x (sensitive value)"],
  ["two\nlines here", "> lines here", "> (sensitive value)"],
  ['say "it"', '"say \\"it\\""', '"(sensitive value)"'],
  ["a b/c", "?a%20b%2Fc", "?(sensitive value)"],
  ['{"key": ["inner", 12345]}', "inner, 12345", "(sensitive value), (sensitive value)"],
  ['{ key = "inner", port = 12345 }', "key inner 12345", "key (sensitive value) (sensitive value)"],
  ["cost ${x}", '"cost $${x}"', '"(sensitive value)"'],
])("the secret %j is hidden in %j", ([secret, text, hidden]) => {
  expect(createRedactor(secret!)(text!)).toBe(hidden);
});

test("the list of changes has each kind of action, the most harmful first", () => {
  const change = (address: string, actions: string[], more = {}) => ({ address, change: { actions }, ...more });
  const resource_changes = [
    change("a.made", ["create"]),
    change("a.same", ["no-op"]),
    change("a.new_name", ["no-op"], { previous_address: "a.old_name" }),
    { address: "a.found", change: { actions: ["update"], importing: {} } },
    change("a.dropped", ["forget"]),
    change("a.swapped", ["create", "delete"]),
    change('module.m["destroy\\"]"].a.gone', ["delete"]),
  ];
  expect(listChanges({ resource_changes }, createRedactor("destroy", "gone")).split("\n")).toEqual([
    "# Changes: 1 to destroy, 1 to replace, 1 to forget, 1 to update, 1 to create, 1 to import, 1 to move.",
    '  - destroy module.m["(sensitive value)\\"]"].a.gone',
    "-/+ replace a.swapped",
    "  . forget  a.dropped",
    "  ~ update  a.found",
    "  + create  a.made",
    " <- import  a.found",
    " -> move    a.new_name (moved from a.old_name)",
  ]);
});

test("the outline of HCL is not misled by comments, strings, heredocs or Windows' line ends", () => {
  const code = `\uFEFF# terraform { backend "a" {} }
    /* variable "b" {
       type = list(string) } */
    locals {
      text = "} \${join("}", ["{", "\\""])} $\${ // "
      script = <<-EOT
        variable "c" { type = map(string) }
        NOT_EOT
      EOT
      map = { variable = { type = "d" } }
    }
    variable "zones" {
      description = "type = string"
      validation { condition = length(var.zones) == 2 }
      type = (
        list(string)
      )
    }
    terraform {
      backend s3 { key = "state" }
    }`;
  for (const text of [code, code.replaceAll("\n", "\r\n")]) {
    const { blocks } = parseHclOutline(text);
    expect(blocks.map(({ header }) => header)).toEqual([["locals"], ["variable", "zones"], ["terraform"]]);
    expect([blocks[1]!.attributes.get("type"), blocks[2]!.blocks[0]!.header]).toEqual(["list", ["backend", "s3"]]);
  }
  for (const broken of ['a "', "} } a {", 'a = "${', "a = <<E\n", "/*"]) {
    expect(parseHclOutline(broken).header).toEqual([]);
  }
});
