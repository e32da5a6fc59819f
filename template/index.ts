import { ConfigMap, defineController } from "kubactor";
import { machine } from "./machine.ts";
import { Widget } from "./resource.ts";

export default defineController({
  resource: Widget,
  machine,
  owns: [ConfigMap],
  status: ({ configMap }) => ({ configMap }),
});
