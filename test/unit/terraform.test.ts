import { expect, test } from "vitest";
import { bounded, hiderFor, Log } from "../../machines/terraform/step/log.ts";
import { Vault } from "../../machines/terraform/vault.ts";

const vaultOf = (name: string, namespace: string) =>
  new Vault({ metadata: { name, namespace } } as any, undefined as any, "tfstate-");

test("where a claim's state is kept never changes", () => {
  expect(vaultOf("claim", "team")).toMatchObject({
    namespace: "tfstate-team",
    names: { state: "tfstate-default-claim-kdd1b3c312cf7" },
  });
});

test("long and similar names get valid places of their own", () => {
  const long = "a".repeat(62);
  const vaults = [
    vaultOf("a.b", `${long}1`),
    vaultOf("a-b", `${long}2`),
    vaultOf(`${long}.x`, "n"),
    vaultOf(`${long}.y`, "n-1"),
  ];
  const names = vaults.flatMap(({ namespace, key }) => [namespace, key]);
  expect(new Set(names).size).toBe(8);
  for (const name of names) expect(name).toMatch(/^[a-z][-a-z0-9]{0,61}[a-z0-9]$/);
});

test("a log is cut to its limit in bytes, keeps both ends, and loses colours", () => {
  const text = bounded(`\u001b[1mfirst\r\n${"é🔑".repeat(10_000)}last`, 1000);
  expect(Buffer.byteLength(text)).toBeLessThanOrEqual(1000);
  expect(text).toMatch(/^first\n[^]*\[…\][^]*last$/);
});

test("no cut of a long log leaves part of a secret", () => {
  const log = new Log(
    hiderFor({ inputs: { url: "", version: "", variables: {}, secretVariables: { key: "QZQZQZQZQZ" } } }),
  );
  for (let line = 0; line < 50_000; line++) log.add(`${line} QZQZQZQZQZ`);
  expect(log.text()).toMatch(/^0 \(sensitive value\)\n[^QZ]*49999 \(sensitive value\)$/);
});
