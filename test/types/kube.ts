import { ConfigMap, Deployment, externalResource, LimitRange, NetworkPolicy, type ObjectOf, Secret } from "kubactor";
import { expectTypeOf } from "vitest";
import { Database } from "./shared.ts";

const Certificate = externalResource<{ spec: { dnsNames: string[] }; status?: { notAfter?: string } }>(
  "cert-manager.io/v1",
  "Certificate",
);
const Unknown = externalResource("example.org/v1", "Unknown");
const metadata = { name: "child" };

Database.task(async ({ kube }) => {
  expectTypeOf(await kube.apply(ConfigMap, { metadata, data: { key: "value" } })).toEqualTypeOf<ConfigMap>();
  expectTypeOf(await kube.get(Secret, "admin")).toEqualTypeOf<Secret | undefined>();
  expectTypeOf(await kube.list(Database)).toEqualTypeOf<ObjectOf<typeof Database>[]>();
  // @ts-expect-error: a child needs a name
  await kube.apply(ConfigMap, { metadata: {} });
  // @ts-expect-error: a ConfigMap holds text
  await kube.apply(ConfigMap, { metadata, data: { key: 1 } });
  // @ts-expect-error: a ConfigMap has no spec
  await kube.create(ConfigMap, { metadata, spec: {} });
  // @ts-expect-error: status is not applied
  await kube.apply(Deployment, { metadata, status: {} });

  // Fields have the names and types that they have on the wire.
  await kube.apply(NetworkPolicy, { metadata, spec: { podSelector: {}, ingress: [{ from: [{ podSelector: {} }] }] } });
  await kube.apply(LimitRange, { metadata, spec: { limits: [{ type: "Container", default: { cpu: "1" } }] } });
  // @ts-expect-error: the server knows it as `from`
  await kube.apply(NetworkPolicy, { metadata, spec: { podSelector: {}, ingress: [{ _from: [] }] } });
  const deployment = await kube.patch(Deployment, "child", { spec: { replicas: 2, paused: null } });
  expectTypeOf(deployment.status?.conditions?.[0]?.lastUpdateTime).toEqualTypeOf<string | undefined>();
  // @ts-expect-error: replicas are counted
  await kube.patch(Deployment, "child", { spec: { replicas: "2" } });

  // A draft may leave out what the schema defaults.
  await kube.apply(Database, { metadata, spec: { engine: "mysql" } });
  // @ts-expect-error: there is no such engine
  await kube.apply(Database, { metadata, spec: { engine: "oracle" } });

  const certificate = await kube.apply(Certificate, { metadata, spec: { dnsNames: ["example.com"] } });
  expectTypeOf(certificate.status?.notAfter).toEqualTypeOf<string | undefined>();
  expectTypeOf(certificate.metadata.uid).toEqualTypeOf<string>();
  // @ts-expect-error: the spec needs its names
  await kube.apply(Certificate, { metadata, spec: {} });

  const unknown = await kube.apply(Unknown, { metadata, anything: 1 });
  expectTypeOf(unknown.spec).toBeUnknown();
  // @ts-expect-error: even an unknown kind needs a name
  await kube.apply(Unknown, { metadata: {} });
});
