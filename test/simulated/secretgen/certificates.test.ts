import { execFileSync } from "node:child_process";
import { createHash, X509Certificate } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Secret } from "kubactor";
import type { Cluster } from "kubactor/testing";
import { afterAll, expect, test } from "vitest";
import { Certificate } from "../../../machines/secretgen/certificate/resource.ts";
import { add, DAY, dataOf, outcomeOf, play, refuseThenStore, SUCCEEDED, writesDuring } from "./support.ts";

const folder = mkdtempSync(join(tmpdir(), "kubactor-test-"));
afterAll(() => rmSync(folder, { recursive: true }));
const openssl = (...args: string[]) => execFileSync("openssl", args, { cwd: folder, encoding: "utf8", stdio: "pipe" });

const quick = (cluster: Cluster, name: string, spec: object) =>
  add(cluster, Certificate, name, { spec: { keyAlgorithm: "ECDSA", ...spec } });
const under = (name: string) => ({ caRef: { name } });
const certificateOf = async (cluster: Cluster, name: string) =>
  new X509Certificate((await dataOf(cluster, name))!["crt.pem"]!);

/** What openssl says of a chain, given from its root to its leaf, at the simulation's time. */
async function verifyChain(cluster: Cluster, ...chain: string[]) {
  for (const name of chain) writeFileSync(join(folder, name), (await certificateOf(cluster, name)).toString());
  const between = chain.slice(1, -1).flatMap((name) => ["-untrusted", name]);
  const time = String(Math.ceil(cluster.now() / 1000));
  return openssl("verify", "-x509_strict", "-attime", time, "-CAfile", chain[0]!, ...between, chain.at(-1)!).trim();
}

test("the defaults are secretgen-controller's, but for the country and a CA's name", () =>
  play(async (cluster) => {
    await add(cluster, Certificate, "root", { spec: { isCA: true } });
    await quick(cluster, "leaf", { ...under("root"), alternativeNames: ["web.example", "192.0.2.1", "2001:db8::1"] });
    const [root, leaf] = [await certificateOf(cluster, "root"), await certificateOf(cluster, "leaf")];
    expect([root.subject, root.ca, root.publicKey.asymmetricKeyDetails?.modulusLength]).toEqual([
      "O=secretgen\nCN=root",
      true,
      3072,
    ]);
    expect([leaf.subject, leaf.ca, leaf.keyUsage]).toEqual(["O=secretgen", false, ["1.3.6.1.5.5.7.3.1"]]);
    expect(leaf.subjectAltName).toBe("DNS:web.example, IP Address:192.0.2.1, IP Address:2001:DB8:0:0:0:0:0:1");
    expect([Date.parse(leaf.validFrom), Date.parse(leaf.validTo)]).toEqual([cluster.now(), cluster.now() + 365 * DAY]);
    expect(await verifyChain(cluster, "root", "leaf")).toBe("leaf: OK");

    const modulus = Buffer.from(root.publicKey.export({ format: "jwk" }).n!, "base64url");
    const keyId = openssl("x509", "-in", "root", "-noout", "-ext", "subjectKeyIdentifier").replaceAll(":", "");
    expect(keyId).toContain(createHash("sha1").update(modulus).digest("hex").toUpperCase());
    expect((await dataOf(cluster, "root"))!["key.pem"]).toContain("BEGIN RSA PRIVATE KEY");
    expect((await cluster.get(Secret, "root"))!.metadata.annotations!["secretgen.k14s.io/generate-inputs"]).toBe(
      '{"CommonName":"","Organization":"secretgen","AlternativeNames":null,"IsCA":true,"CAName":"","ExtKeyUsage":null,"Duration":0}',
    );
  }));

test("a leaf waits for its CA, which may be anyone's Secret with any key names and a PKCS#8 key", () =>
  play(async (cluster) => {
    await quick(cluster, "leaf", under("corporate"));
    expect(await outcomeOf(cluster, Certificate, "leaf")).toBe('secrets "corporate" not found');
    expect((await cluster.path(Certificate, "leaf")).at(-1)).toBe("AwaitingCA");

    await add(cluster, Secret, "corporate", { stringData: { "crt.pem": "words" } });
    const failure = "Loading certificates: Certificate did not contain PEM formatted block";
    expect(await outcomeOf(cluster, Certificate, "leaf")).toBe(failure);

    const curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-384"];
    openssl("req", "-x509", ...curve, "-nodes", "-subj", "/C=DE/CN=Corporate", "-keyout", "k", "-out", "c");
    const [certificate, key] = ["c", "k"].map((file) => readFileSync(join(folder, file), "base64"));
    await cluster.edit(Secret, "corporate", { data: { "crt.pem": null, "tls.crt": certificate, "tls.key": key } });
    await cluster.advance(60_000);
    const [ca, leaf] = [new X509Certificate(atob(certificate!)), await certificateOf(cluster, "leaf")];
    expect([leaf.checkIssued(ca), leaf.verify(ca.publicKey)]).toEqual([true, true]);
  }));

test.for([
  [{}, "Missing required CA name"],
  [{ ...under("ca"), extendedKeyUsage: ["code"] }, "Unsupported extended key usage value: code"],
  [
    { ...under("ca"), alternativeNames: ["a b"] },
    "spec.alternativeNames[0]: must be an IP address, or a host name in ASCII",
  ],
] as const)("a spec of %j is refused", ([spec, message]) =>
  play(async (cluster) => {
    await quick(cluster, "a", spec);
    expect(await outcomeOf(cluster, Certificate, "a")).toEqual(message);
  }),
);

test("a renewBefore that is as long as the certificate's life is refused", () =>
  play(async (cluster) => {
    const spec = { isCA: true, duration: 10, renewBefore: "10d" };
    await refuseThenStore(cluster, () => quick(cluster, "a", spec), "spec.renewBefore: must be shorter");
    expect(await outcomeOf(cluster, Certificate, "a")).toMatch(/^spec.renewBefore: must be shorter/);
  }));

test("by default a certificate is renewed at two thirds of its life, and a chain stays valid for years", () =>
  play(async (cluster) => {
    await quick(cluster, "ca", { isCA: true });
    await quick(cluster, "leaf", { ...under("ca"), duration: 90 });
    const first = await dataOf(cluster, "leaf");
    await cluster.edit(Certificate, "leaf", { spec: { commonName: "other" } });
    await cluster.edit(Certificate, "ca", { spec: { organization: "other" } });
    await cluster.advance(60 * DAY - 1000);
    expect(await dataOf(cluster, "leaf")).toEqual(first);
    await cluster.advance(1000);
    expect(Date.parse((await certificateOf(cluster, "leaf")).validTo)).toBe(cluster.now() + 90 * DAY);
    await cluster.advance(600 * DAY);
    expect([await verifyChain(cluster, "ca", "leaf"), await outcomeOf(cluster, Certificate, "leaf")]).toEqual([
      "leaf: OK",
      SUCCEEDED,
    ]);
  }));

test("by default a leaf is reissued when its CA can no longer verify it, unless the spec says otherwise", () =>
  play(async (cluster) => {
    await quick(cluster, "ca", { isCA: true });
    await quick(cluster, "leaf", under("ca"));
    await quick(cluster, "pinned", { ...under("ca"), reissueOn: [] });
    const pinned = await dataOf(cluster, "pinned");
    await cluster.send(Certificate, "ca", "Rotate");
    expect([await verifyChain(cluster, "ca", "leaf"), await dataOf(cluster, "pinned")]).toEqual(["leaf: OK", pinned]);
  }));

test("a certificate that is never renewed fails once it expires, and so does its leaf", () =>
  play(async (cluster) => {
    await quick(cluster, "ca", { isCA: true, duration: 3, renewBefore: "never" });
    await quick(cluster, "leaf", under("ca"));
    const outcomes = async () => [
      await outcomeOf(cluster, Certificate, "ca"),
      await outcomeOf(cluster, Certificate, "leaf"),
    ];
    await cluster.advance(3 * DAY - 1000);
    expect(await outcomes()).toEqual([SUCCEEDED, SUCCEEDED]);
    await cluster.advance(1000);
    expect(await outcomes()).toEqual([
      "The certificate expired at 2030-01-04T00:00:00.000Z, and spec.renewBefore is never. Remove that field, or send Rotate",
      "The CA in the Secret ca expired at 2030-01-04T00:00:00.000Z. Renew the CA",
    ]);
    await cluster.edit(Certificate, "ca", { spec: { renewBefore: null } });
    expect([...(await outcomes()), await verifyChain(cluster, "ca", "leaf")]).toEqual([
      SUCCEEDED,
      SUCCEEDED,
      "leaf: OK",
    ]);
  }));

test("a certificate that is not ours to replace is left as it is, and fails once it expires", () =>
  play(async (cluster) => {
    await quick(cluster, "source", { isCA: true, duration: 3, organization: "Corporate" });
    const { data } = (await cluster.get(Secret, "source"))!;
    await add(cluster, Secret, "theirs", { data });
    for (const name of ["theirs", "pasted", "frozen"]) await quick(cluster, name, { isCA: true, duration: 3 });
    await cluster.edit(Secret, "pasted", { data });
    await cluster.edit(Secret, "frozen", { immutable: true });
    await cluster.advance(3 * DAY);
    const causes = {
      theirs: "was not made for this Certificate",
      pasted: "holds a certificate that was not issued here",
      frozen: "is immutable",
    };
    for (const [name, cause] of Object.entries(causes)) {
      expect(await outcomeOf(cluster, Certificate, name)).toContain(
        `expired at 2030-01-04T00:00:00.000Z, and is not renewed because the Secret ${cause}.`,
      );
    }
    expect((await cluster.get(Secret, "pasted"))!.data).toEqual(data);
    await cluster.delete(Secret, "pasted");
    expect(await outcomeOf(cluster, Certificate, "pasted")).toBe(SUCCEEDED);
  }));

test("renewal comes on a timer that survives a restart, and a renewed CA still verifies its leaves", () =>
  play(async (cluster) => {
    await quick(cluster, "ca", { isCA: true, duration: 90, renewBefore: "30d" });
    await quick(cluster, "leaf", { ...under("ca"), reissueOn: ["CAChange"] });
    const [ca, leaf] = [await certificateOf(cluster, "ca"), await dataOf(cluster, "leaf")];
    await cluster.advance(59 * DAY);
    expect(await writesDuring(cluster, () => cluster.restart())).toEqual([]);
    await cluster.advance(DAY);
    expect(Date.parse((await certificateOf(cluster, "ca")).validTo) - Date.parse(ca.validTo)).toBe(60 * DAY);
    await cluster.advance(45 * DAY);
    expect([await dataOf(cluster, "leaf"), await verifyChain(cluster, "ca", "leaf")]).toEqual([leaf, "leaf: OK"]);
  }));

test("a new root reissues the chain below it, and an edit reissues the one certificate, where each asks for that", () =>
  play(async (cluster) => {
    await quick(cluster, "root", { isCA: true });
    await quick(cluster, "middle", { ...under("root"), isCA: true, reissueOn: ["CAChange"] });
    await quick(cluster, "leaf", { ...under("middle"), reissueOn: ["CAChange", "SpecChange"] });
    const root = await certificateOf(cluster, "root");
    await cluster.send(Certificate, "root", "Rotate");
    expect((await certificateOf(cluster, "middle")).verify(root.publicKey)).toBe(false);
    expect(await verifyChain(cluster, "root", "middle", "leaf")).toBe("leaf: OK");

    await cluster.edit(Certificate, "leaf", { spec: { alternativeNames: ["new.example"] } });
    expect((await certificateOf(cluster, "leaf")).subjectAltName).toBe("DNS:new.example");
    const kept = await dataOf(cluster, "leaf");
    await cluster.delete(Certificate, "middle");
    expect([await dataOf(cluster, "leaf"), await outcomeOf(cluster, Certificate, "leaf")]).toEqual([kept, SUCCEEDED]);
  }));

test("an edited CA keeps secretgen-controller's subject unless it is renamed, and a leaf follows its caRef", () =>
  play(async (cluster) => {
    await quick(cluster, "ca", { isCA: true });
    const curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"];
    openssl("req", "-x509", ...curve, "-nodes", "-subj", "/C=US/O=secretgen", "-keyout", "k", "-out", "c");
    const [certificate, key] = ["c", "k"].map((file) => readFileSync(join(folder, file), "base64"));
    await cluster.edit(Secret, "ca", { data: { "crt.pem": certificate, "key.pem": key } });
    await quick(cluster, "leaf", { ...under("ca"), commonName: "leaf", reissueOn: ["SpecChange"] });
    await cluster.edit(Certificate, "ca", { spec: { duration: 3650, reissueOn: ["SpecChange"] } });
    expect(Date.parse((await certificateOf(cluster, "ca")).validTo)).toBe(cluster.now() + 3650 * DAY);
    expect(await verifyChain(cluster, "ca", "leaf")).toBe("leaf: OK");
    await cluster.edit(Certificate, "ca", { spec: { commonName: "renamed" } });
    expect((await certificateOf(cluster, "ca")).subject).toBe("O=secretgen\nCN=renamed");

    await quick(cluster, "other", { isCA: true });
    await cluster.edit(Certificate, "leaf", { spec: under("other") });
    expect(await verifyChain(cluster, "other", "leaf")).toBe("leaf: OK");
  }));
