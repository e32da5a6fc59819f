import { ConfigMap } from "kubactor";
import { Widget } from "./resource.ts";

/** A task runs at least once, and is retried if it throws. */
export const publish = Widget.task(
  async ({ resource, kube }): Promise<string> => {
    const { name } = resource.metadata;
    await kube.apply(ConfigMap, { metadata: { name }, data: { message: resource.spec.message } });
    return name;
  },
  // It uses nothing but the cluster, so `fuzz` may run it. Remove this if it comes to call anything else.
  { clusterOnly: true },
);
