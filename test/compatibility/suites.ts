import { ConfigMap, defineResource } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { z } from "zod";

// Objects of this controller are stored in compatibility/checkpoints, so keep its schema and its operands.

export const Suite = defineResource({
  group: "example.com",
  version: "v1",
  kind: "Suite",
  spec: z.object({ pages: z.array(z.string()) }),
});

export const suites = defineComposite({
  resource: Suite,
  operands: [
    {
      name: "pages",
      kind: ConfigMap,
      objects: ({ metadata, spec }) => spec.pages.map((page) => ({ metadata: { name: `${metadata.name}-${page}` } })),
    },
    {
      name: "listing",
      kind: ConfigMap,
      objects: ({ metadata }) => ({ metadata: { name: `${metadata.name}-listing`, namespace: "kube-public" } }),
    },
    {
      name: "archive",
      kind: ConfigMap,
      keep: true,
      objects: ({ metadata }) => ({ metadata: { name: `${metadata.name}-archive` } }),
    },
  ],
});
