import { randomUUID } from "node:crypto";
import { Deployment, defineResource, Job, type KubeObject, Secret, Service, StatefulSet } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { z } from "zod";

const spec = z.object({ image: z.string(), replicas: z.int().min(0).default(2) });
export const Blog = defineResource({ group: "example.com", version: "v1", kind: "Blog", spec });

const named = (blog: KubeObject, part: string): { name: string } => ({ name: `${blog.metadata.name}-${part}` });

function pods(blog: KubeObject, part: string, container: object, more?: object): NonNullable<Deployment["spec"]> {
  const labels = { app: named(blog, part).name };
  const containers = [{ name: part, envFrom: [{ secretRef: named(blog, "db") }], ...container }];
  return { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers, ...more } } };
}

function service(blog: KubeObject, part: string, port: number): { metadata: { name: string }; spec: object } {
  return { metadata: named(blog, part), spec: { selector: { app: named(blog, part).name }, ports: [{ port }] } };
}

/**
 * A larger example of operands: a Blog gets a password, a database, a migration Job and a web server, in that order.
 */
export default defineComposite({
  resource: Blog,
  cleanUp: "finalizer",
  operands: [
    {
      name: "secret",
      kind: Secret,
      update: "never",
      objects: (blog) => ({
        metadata: named(blog, "db"),
        stringData: { POSTGRES_HOST: named(blog, "db").name, POSTGRES_PASSWORD: randomUUID() },
      }),
    },
    {
      name: "database",
      requires: ["secret"],
      kind: [Service, StatefulSet],
      objects: (blog) => {
        const volumeMounts = [{ name: "data", mountPath: "/var/lib/postgresql" }];
        const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
        const readinessProbe = { tcpSocket: { port: 5432 } };
        const spec = {
          ...pods(blog, "db", { image: "postgres:18", volumeMounts, readinessProbe }),
          volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claim }],
        };
        return [
          { apiVersion: "v1", kind: "Service", ...service(blog, "db", 5432) },
          { apiVersion: "apps/v1", kind: "StatefulSet", metadata: named(blog, "db"), spec },
        ];
      },
    },
    {
      name: "migration",
      requires: ["database"],
      kind: Job,
      update: "recreate", // A Job cannot be changed, so a new image runs it anew.
      objects: (blog) => {
        const container = { image: blog.spec.image, args: ["migrate"] };
        const { template } = pods(blog, "migrate", container, { restartPolicy: "Never" });
        return { metadata: named(blog, "migrate"), spec: { template } };
      },
    },
    {
      name: "web",
      requires: ["migration"],
      kind: Deployment,
      objects: (blog) => ({
        metadata: named(blog, "web"),
        spec: { ...pods(blog, "web", { image: blog.spec.image }), replicas: blog.spec.replicas },
      }),
    },
    { name: "service", requires: ["web"], kind: Service, objects: (blog) => service(blog, "web", 8080) },
  ],
});
