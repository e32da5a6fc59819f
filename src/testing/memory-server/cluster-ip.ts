import { hash } from "node:crypto";
import type { Document, JsonRecord } from "./json.ts";

/**
 * Gives a Service a cluster IP unless it has one. The address follows from the Service's name, so every run of a
 * scenario gets the same. It lies in a reserved range, so a task that calls it for real reaches nobody.
 */
export function withClusterIp(object: Document): Document {
  const spec = (object.spec ?? {}) as JsonRecord;
  if (object.apiVersion !== "v1" || object.kind !== "Service" || spec.clusterIP || spec.type === "ExternalName") {
    return object;
  }
  const [first = 0, ...rest] = hash(
    "sha256",
    `${object.metadata.namespace}/${object.metadata.name}`,
    "buffer",
  ).subarray(0, 4);
  const clusterIP = [240 + (first % 15), ...rest].join(".");
  return { ...object, spec: { ...spec, clusterIP, clusterIPs: [clusterIP] } };
}
