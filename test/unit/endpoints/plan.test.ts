import { expect, test } from "vitest";
import { createPlanner } from "../../../machines/endpoints/plan/plan.ts";
import { createPolicy } from "../../../machines/endpoints/plan/policy.ts";
import { ClusterEndpoint } from "../../../machines/endpoints/resource.ts";

const [A, B] = ["192.0.2.1", "192.0.2.2"];
const web = { name: "web", port: 80, targetPort: 8080, hosts: [A] };
const other = { name: "other", port: 81, targetPort: 8081, hosts: [B] };

const plan = (spec: object, policy = createPolicy()) =>
  createPlanner(policy)({ metadata: {}, spec: ClusterEndpoint.definition!.spec.parse(spec) } as any);
const pairs = (spec: object) => plan(spec).targets.map(({ port, host }) => `${port.name} ${host}:${port.targetPort}`);

test("a port with no hosts of its own takes the spec's, and a repeated host counts once", () => {
  expect(pairs({ hosts: [B, "2001:DB8::1", "2001:db8:0::1", B], ports: [web, { ...other, hosts: [] }] })).toEqual([
    "other 192.0.2.2:8081",
    "other 2001:db8::1:8081",
    "web 192.0.2.1:8080",
  ]);
});

test("entries of one name share the first one's Service port", () => {
  const spec = { ports: [web, { ...other, name: "web" }] };
  expect(plan(spec).ports).toEqual([{ name: "web", protocol: "TCP", port: 80, targetPort: 8080 }]);
  expect(pairs(spec)).toEqual(["web 192.0.2.1:8080", "web 192.0.2.2:8081"]);
});

test("the first active probe is the one used, and zero means the default", () => {
  const [off, on] = [{ enable: false }, { enable: true }];
  const checkOf = (fields: object) => plan({ ports: [{ ...web, ...fields }] }).targets[0]?.check;
  const kinds = [
    { httpGet: {}, tcpSocket: on },
    { tcpSocket: on, udpSocket: on },
    { tcpSocket: off, udpSocket: on, grpc: on },
    { udpSocket: off, grpc: on },
    { grpc: off },
  ].map((fields) => checkOf(fields)?.probe?.kind);
  expect(kinds).toEqual(["http", "tcp", "udp", "grpc", undefined]);
  expect(checkOf({ timeoutSeconds: 0, failureThreshold: 0 })).toEqual({
    timeout: 1000,
    successThreshold: 1,
    failureThreshold: 3,
  });
});

test.for([
  [{ hosts: ["db.example.com"] }, "hosts[0]: must be a plain IP address"],
  [{ hosts: ["127.0.0.1"] }, "hosts[0]: 127.0.0.1 is denied by the operator's address policy"],
  [{ port: 0 }, "port: must be from 1 to 65535"],
  [{ port: 80 }, "port: is taken by an entry of another name"],
  [{ targetPort: 65_536 }, "targetPort: must be from 1 to 65535"],
  [{ name: "x".repeat(64) }, "name: must be at most 63 small letters, digits and hyphens"],
  [{ name: "" }, "name: is required of every port once there are several"],
  [{ protocol: "tcp" }, "protocol: must be TCP, UDP or SCTP"],
  [{ name: "web", protocol: "UDP" }, "protocol: must be TCP, as in the first entry of its name"],
] as const)("%j is named and left out, and the rest is served", ([fields, fault]) => {
  const spec = { ports: [web, { ...other, ...fields }] };
  expect([plan(spec).faults, pairs(spec)]).toEqual([[`spec.ports[1].${fault}`], ["web 192.0.2.1:8080"]]);
});

const header = (name: string, value: string) => ({ httpGet: { httpHeaders: [{ name, value }] } });
test.for([
  ["httpGet.scheme: must be HTTP or HTTPS", { httpGet: { scheme: "FTP" } }],
  ["httpGet: must take at most 64 KiB", { httpGet: { path: "x".repeat(70_000) } }],
  ["httpGet.httpHeaders[0].name: is not a header name", header("a b", "")],
  ["httpGet.httpHeaders[0].value: has a character that no header may", header("Authorization", "token\r\nX: y")],
  ["udpSocket.data: must be text, or a list of numbers from 0 to 255", { udpSocket: { enable: true, data: [256] } }],
  ["udpSocket.data: must take at most 65507 bytes", { udpSocket: { enable: true, data: "x".repeat(65_508) } }],
  ["grpc.service: must have at most 1024 characters", { grpc: { enable: true, service: "x".repeat(1025) } }],
] as const)("%s, and such a probe is not sent", ([fault, fields]) => {
  expect(plan({ ports: [{ ...web, ...fields }] })).toMatchObject({
    faults: [`spec.ports[0].${fault}`],
    targets: [{ host: A, check: undefined }],
  });
});

test("a number out of range is named, and the nearest one is used", () => {
  expect(
    plan({ periodSeconds: -1, ports: [{ ...web, timeoutSeconds: 2 ** 31, failureThreshold: 101 }] }),
  ).toMatchObject({
    period: 0,
    targets: [{ check: { timeout: 300_000, failureThreshold: 100 } }],
    faults: [
      "spec.periodSeconds: must not be negative",
      "spec.ports[0].timeoutSeconds: must be at most 300",
      "spec.ports[0].failureThreshold: must be at most 100",
    ],
  });
});

test("an address that the policy allows and Kubernetes refuses is never published", () => {
  expect(plan({ ports: [{ ...web, hosts: ["::1"] }] }, createPolicy({ allow: ["::1"] }))).toMatchObject({
    targets: [{ publishable: false }],
    faults: ["spec.ports[0].hosts[0]: ::1 is an address that Kubernetes refuses in Endpoints"],
  });
});
