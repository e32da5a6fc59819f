export { parseYaml } from "../resource/formats/yaml.ts";
export { defineComposite } from "./define-composite.ts";
export { defineOperands } from "./define-operands.ts";
export { readPackage } from "./manifests/channel.ts";
export { readManifests } from "./manifests/read.ts";
export type { Operand } from "./operand.ts";
