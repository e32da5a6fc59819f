import { ConfigMap } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { Game } from "./resource.ts";

/** A port of operator-toolkit's example: each Game gets one ConfigMap. */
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
      // The original controller, from operator-toolkit, leaves an owner reference to the Game that is not a controller
      // reference. A ConfigMap with such a reference is adopted.
      adopt: ({ metadata }, game) => metadata.ownerReferences?.some(({ uid }) => uid === game.metadata.uid) === true,
    },
  ],
});
