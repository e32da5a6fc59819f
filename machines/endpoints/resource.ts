import { defineResource, type ObjectOf } from "kubactor";
import { z } from "zod";

/** Kubernetes puts at most this many addresses into one Endpoints or EndpointSlice. */
const MOST_TARGETS = 1000;

// The schema checks only types. Values are validated in plan/, so that one bad field does not invalidate the others.
const whole = (description: string): z.ZodOptional<z.ZodInt> => z.int().optional().describe(description);
const enable = z.boolean().describe("Whether to use this probe.");

const port = z.object({
  name: z.string().optional().describe("The Service port's name. Entries of one name share a Service port."),
  protocol: z.string().default("TCP").describe("TCP, UDP or SCTP. It does not choose the probe."),
  port: z.int().describe("The Service's port."),
  targetPort: z.int().describe("The hosts' port, which is also the one probed."),
  hosts: z.array(z.string()).optional().describe("IP addresses, in place of spec.hosts."),
  timeoutSeconds: whole("How long one probe may take: 1 by default."),
  successThreshold: whole("How many successes in a row bring a host in: 1 by default."),
  failureThreshold: whole("How many failures in a row take a host out: 3 by default."),
  httpGet: z
    .object({
      path: z.string().optional(),
      scheme: z.string().optional().describe("HTTP, the default, or HTTPS."),
      httpHeaders: z.array(z.object({ name: z.string(), value: z.string() })).optional(),
    })
    .optional()
    .describe("Healthy if a GET is answered with a status from 200 to 399."),
  tcpSocket: z.object({ enable }).optional().describe("Healthy if a connection opens."),
  udpSocket: z
    .object({ enable, data: z.unknown().optional().describe("What to send: text, or a list of bytes.") })
    .optional()
    .describe("Healthy if a datagram gets a reply that is not empty."),
  grpc: z
    .object({ enable, service: z.string().optional().describe("By default, the server as a whole.") })
    .optional()
    .describe("Healthy if the gRPC health service answers SERVING."),
});

export type PortSpec = z.output<typeof port>;

const spec = z
  .object({
    clusterIP: z.string().optional().describe("None makes the Service headless. Any other value has no effect."),
    periodSeconds: whole("How often each host is probed. With none, it is probed once for each change."),
    hosts: z.array(z.string()).optional().describe("IP addresses, for each port that has none of its own."),
    ports: z.array(port).optional(),
  })
  .refine(
    ({ hosts = [], ports = [] }) =>
      ports.reduce((sum, entry) => sum + (entry.hosts?.length || hosts.length || 1), 0) <= MOST_TARGETS,
    { path: ["ports"], message: `must have at most ${MOST_TARGETS} pairs of port and host. Split the resource` },
  );

const text = z.string().optional();

const status = z.object({
  // This is looser than the standard conditions, in order to accept all that endpoints-operator's schema does.
  conditions: z.array(
    z.object({
      type: z.string(),
      status: z.string(),
      reason: text,
      message: text,
      lastTransitionTime: text,
      lastHeartbeatTime: text,
    }),
  ),
  hosts: z
    .array(
      z.object({
        host: z.string(),
        portName: text,
        targetPort: z.int(),
        health: z.enum(["Healthy", "UnHealthy", "Pending"]),
        lastFailure: text.describe("Why the host is out, or why it last was."),
      }),
    )
    .describe("Each valid pair of port and host."),
});

export const ClusterEndpoint = defineResource({
  group: "sealos.io",
  version: "v1beta1",
  kind: "ClusterEndpoint",
  shortNames: ["cep"],
  description: "Addresses outside the cluster behind a Service of the same name, which keeps only the healthy ones.",
  spec,
  status,
  printerColumns: [
    { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" },
    { name: "Status", jsonPath: ".status.phase" },
  ],
});

export type ClusterEndpoint = ObjectOf<typeof ClusterEndpoint>;
