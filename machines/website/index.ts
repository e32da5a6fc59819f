import { ConfigMap, defineController } from "kubactor";
import { machine } from "./machine.ts";
import { Website } from "./resource.ts";

export default defineController({ resource: Website, machine, owns: [ConfigMap], status: ({ url }) => ({ url }) });
