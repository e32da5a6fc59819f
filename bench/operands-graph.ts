import { ConfigMap, Deployment, defineOperator, defineResource, type KubeObject } from "kubactor";
import { defineComposite, type Operand } from "kubactor/operands";
import { z } from "zod";

const Stack = defineResource({ group: "bench.example.com", version: "v1", kind: "Stack", spec: z.object({}) });

/** Every other operand is a Deployment, which has to be waited for. Each requires two of the layer before it. */
function operandAt(index: number, width: number): Operand<KubeObject, typeof ConfigMap | typeof Deployment> {
  const name = `part-${index}`;
  const layer = index - (index % width) - width;
  const requires = layer < 0 ? [] : [index, index + 1].map((other) => `part-${layer + (other % width)}`);
  if (index % 2 === 0) {
    return { name, requires, kind: ConfigMap, objects: () => ({ metadata: { name }, data: { name } }) };
  }
  const template = { metadata: { labels: { name } }, spec: { containers: [{ name, image: "example.com/part" }] } };
  const spec = { selector: { matchLabels: { name } }, template };
  return { name, requires, kind: Deployment, objects: () => ({ metadata: { name }, spec }) };
}

export default defineOperator({
  options: z.object({ count: z.int().default(20), width: z.int().default(5) }),
  controllers: ({ options: { count, width } }) => [
    defineComposite({
      resource: Stack,
      operands: Array.from({ length: count }, (_, index) => operandAt(index, width)),
    }),
  ],
});
