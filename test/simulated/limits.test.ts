import { Secret } from "kubactor";
import { type Cluster, simulate } from "kubactor/testing";
import { describe, expect, test } from "vitest";
import { endpointsOperator } from "../../machines/endpoints/operator.ts";
import { ClusterEndpoint } from "../../machines/endpoints/resource.ts";
import { Certificate } from "../../machines/secretgen/certificate/resource.ts";
import { Password } from "../../machines/secretgen/generators/resources.ts";
import { SecretExport } from "../../machines/secretgen/sharing/resources.ts";
import { SecretTemplate } from "../../machines/secretgen/template/resource.ts";
import { add, addNamespaces, dataOf, outcomeOf, play, refuseThenStore, SUCCEEDED } from "./secretgen/support.ts";

// Each list and map of the built-in kinds works at its limit, and is refused at ten times that.

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));
const map = (count: number) => Object.fromEntries(times(count, (index) => [`k${index}`, "v"]));
const DOCKER = { type: "kubernetes.io/dockerconfigjson" };
const LOGIN = '{"auths":{"example.com":{"username":"a","password":"b","auth":""}}}';

describe("secretgen", () => {
  async function addLoginAndPlaceholder(cluster: Cluster) {
    await addNamespaces(cluster, { ten: { labels: { team: "ten" } } });
    await add(cluster, Secret, "a", { ...DOCKER, stringData: { ".dockerconfigjson": LOGIN } });
    const metadata = { annotations: { "secretgen.carvel.dev/image-pull-secret": "" } };
    await add(cluster, Secret, "ten/pull", { ...DOCKER, metadata, stringData: { ".dockerconfigjson": "{}" } });
  }
  const team = (values: string[]) => ({ key: "metadata.labels.team", operator: "In", values });

  test.for<[string, number, (count: number) => object]>([
    ["toNamespaces, with one name repeated", 10_000, (count) => ({ toNamespaces: times(count, () => "ten") })],
    ["toNamespaces", 10_000, (count) => ({ toNamespaces: times(count, (index) => (index ? `n${index}` : "ten")) })],
    ["selectors", 64, (count) => ({ dangerousToNamespacesSelector: times(count, () => team(["ten"])) })],
    ["values", 10_000, (count) => ({ dangerousToNamespacesSelector: [team(times(count, () => "ten"))] })],
  ])("a SecretExport's %s", ([, limit, specOf]) =>
    play(async (cluster) => {
      await addLoginAndPlaceholder(cluster);
      await add(cluster, SecretExport, "a", { spec: specOf(limit) });
      expect(await dataOf(cluster, "ten/pull")).toEqual({ ".dockerconfigjson": LOGIN });
      // Ten times 10,000 is also over the runtime's limit for any object, which is checked first.
      for (const [factor, refusal] of [
        [2, /at most|more than/],
        [10, limit === 10_000 ? /holds 100,00\d values/ : /at most|more than/],
      ] as const) {
        await cluster.edit(SecretExport, "a", { spec: specOf(limit * factor) });
        expect(await outcomeOf(cluster, SecretExport, "a")).toMatch(refusal);
        expect(await dataOf(cluster, "ten/pull")).toEqual({ ".dockerconfigjson": '{"auths":{}}' });
      }
    }),
  );

  const generated = (secretTemplate: object) => ({ secretTemplate: { type: "Opaque", ...secretTemplate } });
  const leaf = (more: object) => ({ caRef: { name: "ca" }, keyAlgorithm: "ECDSA", ...more });
  const rendered = (template: object) => ({ inputResources: [], template });
  const input = (index: number) => ({ name: `i${index}`, ref: { apiVersion: "v1", kind: "Secret", name: "ca" } });

  test.for<[string, any, number, (count: number) => object]>([
    ["secretTemplate.stringData", Password, 1000, (count) => generated({ stringData: map(count) })],
    ["secretTemplate.metadata.labels", Password, 1000, (count) => generated({ metadata: { labels: map(count) } })],
    [
      "secretTemplate.metadata.annotations",
      Password,
      1000,
      (count) => generated({ metadata: { annotations: map(count) } }),
    ],
    [
      "alternativeNames",
      Certificate,
      1000,
      (count) => leaf({ alternativeNames: times(count, (index) => `h${index}.example`) }),
    ],
    ["extendedKeyUsage", Certificate, 100, (count) => leaf({ extendedKeyUsage: times(count, () => "client_auth") })],
    ["reissueOn", Certificate, 100, (count) => leaf({ reissueOn: times(count, () => "CAChange") })],
    ["inputResources", SecretTemplate, 100, (count) => ({ inputResources: times(count, input), template: {} })],
    ["template.stringData", SecretTemplate, 1000, (count) => rendered({ stringData: map(count) })],
    [
      "template.data",
      SecretTemplate,
      1000,
      (count) => rendered({ data: Object.fromEntries(times(count, (index) => [`k${index}`, "dg=="])) }),
    ],
    ["template.metadata.labels", SecretTemplate, 1000, (count) => rendered({ metadata: { labels: map(count) } })],
    [
      "template.metadata.annotations",
      SecretTemplate,
      1000,
      (count) => rendered({ metadata: { annotations: map(count) } }),
    ],
  ])("spec.%s", ([field, kind, limit, specOf]) =>
    play(async (cluster) => {
      await add(cluster, Certificate, "ca", { spec: { isCA: true, keyAlgorithm: "ECDSA" } });
      await add(cluster, kind, "full", { spec: specOf(limit) });
      const refusal = `spec.${field}: must have at most ${limit} `;
      await refuseThenStore(cluster, () => add(cluster, kind, "over", { spec: specOf(limit * 10) }), refusal);
      expect([await outcomeOf(cluster, kind, "full"), await dataOf(cluster, "over")]).toEqual([SUCCEEDED, undefined]);
      expect(await outcomeOf(cluster, kind, "over")).toContain(refusal);
    }),
  );
});

describe("endpoints", () => {
  const hosts = (count: number) => times(count, (index) => `2001:db8::${(index + 1).toString(16)}`);
  const port = (more: object, index = 0) => ({ name: `p${index}`, port: index + 1, targetPort: 80, ...more });
  const probed = (probe: object) => ({ hosts: hosts(1), ports: [port(probe)] });

  test.for<[string, number, (count: number) => object, string]>([
    ["hosts", 1000, (count) => ({ hosts: hosts(count), ports: [port({})] }), "at most 1000 pairs"],
    ["ports[].hosts", 1000, (count) => ({ ports: [port({ hosts: hosts(count) })] }), "at most 1000 pairs"],
    ["ports", 1000, (count) => ({ ports: times(count, (index) => port({}, index)) }), "at most 1000 pairs"],
    [
      "httpHeaders",
      2500,
      (count) => probed({ httpGet: { httpHeaders: times(count, () => ({ name: "a", value: "b" })) } }),
      "at most 64 KiB",
    ],
    [
      "udpSocket.data",
      65_507,
      (count) => probed({ udpSocket: { enable: true, data: "x".repeat(count) } }),
      "at most 65507 bytes",
    ],
  ])("%s", async ([, limit, specOf, refusal]) => {
    const cluster = await simulate(({ clock }) =>
      endpointsOperator(
        () => (end) => {
          const timer = clock.schedule(() => end(), 1);
          return () => timer.unsubscribe();
        },
        clock,
      ),
    );
    await cluster.play(async () => {
      await add(cluster, ClusterEndpoint, "full", { spec: specOf(limit) });
      const addTooMany = () => add(cluster, ClusterEndpoint, "over", { spec: specOf(limit * 10) });
      // Only the number of pairs is in the schema. A fault in one probe must leave the other ports in service.
      await (refusal.includes("pairs") ? refuseThenStore(cluster, addTooMany, refusal) : addTooMany());
      await cluster.until(ClusterEndpoint, "full", "Healthy");
      expect(await outcomeOf(cluster, ClusterEndpoint, "over")).toContain(refusal);
    });
  });
});
