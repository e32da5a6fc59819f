import { execFileSync } from "node:child_process";
import { createPrivateKey, createPublicKey } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Secret } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { Certificate } from "../../../machines/secretgen/certificate/resource.ts";
import { Password, RSAKey, SSHKey } from "../../../machines/secretgen/generators/resources.ts";
import { add, DAY, dataOf, outcomeOf, play, refuseThenStore, SUCCEEDED, writesDuring } from "./support.ts";

test("a Password with no spec at all gets the defaults", () =>
  play(async (cluster) => {
    await add(cluster, Password, "bare");
    expect(await dataOf(cluster, "bare")).toEqual({ password: expect.stringMatching(/^[A-Za-z0-9]{40}$/) });
  }));

test("labels and annotations are the resource's under the template's, without kubectl's record", () =>
  play(async (cluster) => {
    const record = "kubectl.kubernetes.io/last-applied-configuration";
    await add(cluster, Password, "a", {
      metadata: { labels: { both: "resource", own: "resource" }, annotations: { note: "kept", [record]: "{}" } },
      spec: { secretTemplate: { metadata: { labels: { both: "template" }, annotations: { raw: "$(value)" } } } },
    });
    const { labels, annotations } = (await cluster.get(Secret, "a"))!.metadata;
    expect(labels).toMatchObject({ both: "template", own: "resource" });
    expect(annotations).toEqual({ note: "kept", raw: "$(value)", "kubactor.dev/owner": expect.any(String) });
  }));

test.for([
  ["Password", Password, {}],
  ["SSHKey", SSHKey, { keyAlgorithm: "Ed25519" }],
  ["Certificate", Certificate, { isCA: true, keyAlgorithm: "ECDSA" }],
] as [string, any, object][])(
  "the metadata of a %s's Secret follows it, and the values and others' metadata stay",
  ([, kind, spec]) =>
    play(async (cluster) => {
      await add(cluster, kind, "a", { metadata: { labels: { tier: "1", old: "x" }, annotations: { old: "x" } }, spec });
      const values = await dataOf(cluster, "a");
      const metadata = async () => (await cluster.get(Secret, "a"))!.metadata;
      await cluster.edit(Secret, "a", { metadata: { labels: { theirs: "y" } } });
      await cluster.restart(() =>
        cluster.edit(kind, "a", { metadata: { labels: { tier: "2", old: null }, annotations: { old: null } } }),
      );
      await cluster.edit(kind, "a", { spec: { secretTemplate: { metadata: { annotations: { note: "new" } } } } });
      await cluster.edit(kind, "a", { metadata: { labels: { team: "shop" } } });
      await cluster.edit(Secret, "a", { metadata: { labels: { tier: "edited" } } });
      const { labels, annotations } = await metadata();
      expect(labels).toEqual({ tier: "2", team: "shop", theirs: "y", "kubactor.dev/controller": expect.any(String) });
      expect([annotations!.note, annotations!.old, await dataOf(cluster, "a")]).toEqual(["new", undefined, values]);
      expect(await writesDuring(cluster, () => cluster.restart())).toEqual([]);
    }),
);

test("a Secret that someone else made gets no metadata", () =>
  play(async (cluster) => {
    await add(cluster, Secret, "a", { stringData: { password: "chosen" } });
    await add(cluster, Password, "a", { metadata: { labels: { tier: "1" } } });
    expect([(await cluster.get(Secret, "a"))!.metadata.labels, await outcomeOf(cluster, Password, "a")]).toEqual([
      undefined,
      SUCCEEDED,
    ]);
  }));

test.for([
  [{ symbols: 1, symbolCharSet: "" }, "spec.symbolCharSet: must not be empty when symbols is above 0"],
  [{ length: 0 }, "spec.length: must be above 0, or the password would be empty"],
  [{ length: 2_000_000_000 }, "spec.length: must be at most 65536"],
  [{ rotateEvery: "0m" }, "spec.rotateEvery: must be from 1m to 36500d"],
] as const)("a spec of %j fails with one condition that names the field", ([spec, message]) =>
  play(async (cluster) => {
    await refuseThenStore(cluster, () => add(cluster, Password, "a", { spec }), message);
    expect([await outcomeOf(cluster, Password, "a"), await dataOf(cluster, "a")]).toEqual([message, undefined]);
    await cluster.edit(Password, "a", { spec: { symbols: 0, length: 5, rotateEvery: null } });
    expect(await outcomeOf(cluster, Password, "a")).toBe(SUCCEEDED);
  }),
);

test("an edited value stays, a lost key is reported and not regenerated, and a deleted Secret returns", () =>
  play(async (cluster) => {
    await add(cluster, Password, "a", { spec: { secretTemplate: { type: "Opaque" } } });
    await cluster.edit(Secret, "a", { data: { password: btoa("chosen") } });
    expect([await dataOf(cluster, "a"), await outcomeOf(cluster, Password, "a")]).toEqual([
      { password: "chosen" },
      SUCCEEDED,
    ]);
    await cluster.edit(Secret, "a", { data: { password: null, other: btoa("x") } });
    expect(await outcomeOf(cluster, Password, "a")).toMatch(/^The Secret a has no value for password/);
    expect(await dataOf(cluster, "a")).toEqual({ other: "x" });
    await cluster.delete(Secret, "a");
    expect((await dataOf(cluster, "a"))?.password).toHaveLength(40);
    expect(await outcomeOf(cluster, Password, "a")).toBe(SUCCEEDED);
    expect(await cluster.events(Password, "a")).toContainEqual(
      expect.objectContaining({ type: "Warning", reason: "Regenerated" }),
    );
  }));

test("the empty password that secretgen-controller makes for a Password with no spec is reported", () =>
  play(async (cluster) => {
    await add(cluster, Secret, "a", { stringData: { password: "" } });
    await add(cluster, Password, "a");
    expect(await outcomeOf(cluster, Password, "a")).toMatch(/^The Secret a has no value for password/);
  }));

test("a rotation removes the keys of an earlier template, and spares those that someone has added", () =>
  play(async (cluster) => {
    await add(cluster, Password, "a", { spec: { secretTemplate: { type: "Opaque" } } });
    await cluster.edit(Secret, "a", { data: { username: btoa("admin") } });
    await cluster.edit(Password, "a", { spec: { secretTemplate: { stringData: { token: "$(value)" } } } });
    await cluster.send(Password, "a", "Rotate");
    expect(await dataOf(cluster, "a")).toEqual({ username: "admin", token: expect.stringMatching(/^\w{40}$/) });
    expect(await outcomeOf(cluster, Password, "a")).toBe(SUCCEEDED);
  }));

test("someone else's Secret counts as done, is never touched, and its deletion is noticed", () =>
  play(async (cluster) => {
    await add(cluster, Secret, "a", { stringData: { password: "theirs" } });
    const theirs = await cluster.get(Secret, "a");
    await add(cluster, Password, "a");
    expect(await outcomeOf(cluster, Password, "a")).toBe(SUCCEEDED);
    expect(await cluster.send(Password, "a", "Rotate")).toMatchObject({ outcome: "refused" });
    expect(await writesDuring(cluster, () => cluster.restart())).toEqual([]);
    await cluster.edit(Password, "a", { spec: { rotateEvery: "1d" } });
    await cluster.advance(2 * DAY);
    expect(await outcomeOf(cluster, Password, "a")).toMatch(/^spec.rotateEvery: the Secret was not made for this/);
    expect(await cluster.get(Secret, "a")).toEqual(theirs);

    await cluster.delete(Secret, "a");
    await cluster.advance(60_000);
    expect((await dataOf(cluster, "a"))?.password).toHaveLength(40);
  }));

test("a Secret that secretgen-controller made is adopted with its value, and can then be rotated", () =>
  play(async (cluster) => {
    await cluster.restart(async () => {
      await add(cluster, Password, "a");
      const { uid } = (await cluster.get(Password, "a"))!.metadata;
      const owner = { apiVersion: Password.apiVersion, kind: "Password", name: "a", uid, controller: true };
      await add(cluster, Secret, "a", { metadata: { ownerReferences: [owner] }, stringData: { password: "old" } });
    });
    expect(await dataOf(cluster, "a")).toEqual({ password: "old" });
    expect(await cluster.send(Password, "a", "Rotate")).toEqual({ outcome: "accepted" });
    expect((await dataOf(cluster, "a"))?.password).toHaveLength(40);
  }));

test("a period rotates once when it is over, also after a long stop, and Rotate starts it afresh", () =>
  play(async (cluster) => {
    const values = new Set<string | undefined>();
    const countAfter = async (time: number) => {
      await cluster.advance(time);
      return values.add((await dataOf(cluster, "a"))?.password).size;
    };
    await add(cluster, Password, "a", { spec: { rotateEvery: "30d" } });
    expect([await countAfter(0), await countAfter(29 * DAY)]).toEqual([1, 1]);
    await cluster.restart();
    expect([await countAfter(DAY), await countAfter(20 * DAY)]).toEqual([2, 2]);
    await cluster.send(Password, "a", "Rotate");
    expect([await countAfter(0), await countAfter(29 * DAY)]).toEqual([3, 3]);

    const writes = await writesDuring(cluster, () => cluster.crash(() => cluster.advance(100 * DAY)));
    expect([await countAfter(0), writes.filter((write) => write.startsWith("secrets/")).length]).toEqual([4, 1]);
  }));

test.for([
  [undefined, "RSA PRIVATE KEY", { modulusLength: 2048 }],
  ["ECDSA", "EC PRIVATE KEY", { namedCurve: "prime256v1" }],
  ["Ed25519", "PRIVATE KEY", {}],
] as const)("an RSAKey of the algorithm %s is a matching pair", ([keyAlgorithm, label, details]) =>
  play(async (cluster) => {
    await add(cluster, RSAKey, "a", { spec: { keyAlgorithm } });
    const { "key.pem": key, "pub.pem": pub } = (await dataOf(cluster, "a"))!;
    expect(key).toMatch(new RegExp(`^-----BEGIN ${label}-----\n`));
    expect(createPrivateKey(key!).asymmetricKeyDetails).toMatchObject(details);
    expect(pub).toBe(createPublicKey(key!).export({ type: "spki", format: "pem" }));
  }),
);

test.for([
  [undefined, "ssh-rsa"],
  ["ECDSA", "ecdsa-sha2-nistp256"],
  ["Ed25519", "ssh-ed25519"],
] as const)("ssh-keygen reads an SSHKey of the algorithm %s, and derives its authorized key", ([keyAlgorithm, type]) =>
  play(async (cluster) => {
    await add(cluster, SSHKey, "a", { spec: { keyAlgorithm } });
    const { "ssh-privatekey": key, "ssh-authorizedkey": line } = (await dataOf(cluster, "a"))!;
    const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, "key"), key!, { mode: 0o600 });
    expect(line).toMatch(new RegExp(`^${type} \\S+\n$`));
    expect(execFileSync("ssh-keygen", ["-y", "-f", join(folder, "key")], { encoding: "utf8" }).trim()).toBe(
      line!.trim(),
    );
  }),
);
