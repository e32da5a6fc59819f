import { ConfigMap, defineController } from "kubactor";
import { machine } from "./machine.ts";
import { Website } from "./resource.ts";

/** The smallest example of a controller: it publishes a Website's HTML in a ConfigMap. */
export default defineController({
  resource: Website,
  machine,
  owns: [ConfigMap],
  clusterOnly: true,
  status: ({ url }) => ({ url }),
});
