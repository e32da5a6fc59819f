import { ConfigMap } from "kubactor";
import { Website } from "./resource.ts";

/** Writes the page into a ConfigMap, and returns its URL. */
export const publish = Website.task(async ({ resource, kube }): Promise<string> => {
  const { name } = resource.metadata;
  await kube.apply(ConfigMap, { metadata: { name }, data: { "index.html": resource.spec.html } });
  return `http://${name}`;
});
