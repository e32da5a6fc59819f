import { ConfigMap } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { Game } from "./resource.ts";

export default defineComposite({
  resource: Game,
  operands: [
    {
      name: "configmap",
      kind: ConfigMap,
      objects: ({ spec }) => ({
        metadata: { name: spec.configMapName, labels: { labelkey1: "labelval1" } },
        data: { key1: "val1", key2: "val2" },
      }),
      // operator-toolkit's controller leaves a reference to the Game that does not control the ConfigMap.
      adopt: ({ metadata }, game) => metadata.ownerReferences?.some(({ uid }) => uid === game.metadata.uid) === true,
    },
  ],
});
