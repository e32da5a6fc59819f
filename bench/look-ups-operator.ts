import { ConfigMap, defineController, defineResource } from "kubactor";
import { setup } from "xstate";
import { z } from "zod";

const Reader = defineResource({ group: "bench.example.com", version: "v1", kind: "Reader", spec: z.object({}) });

/** The seconds that the look-ups have taken, which the benchmark asks for with SIGHUP. */
const spent = { guard: 0, map: 0, selectingMap: 0 };
process.on("SIGHUP", () => console.log(JSON.stringify(spent)));

function time<T>(lookUp: keyof typeof spent, action: () => T): T {
  const began = performance.now();
  const result = action();
  spent[lookUp] += (performance.now() - began) / 1000;
  return result;
}

/** Each Reader waits for the ConfigMap that has its label. */
export default defineController({
  resource: Reader,
  machine: setup({
    types: Reader.types(),
    guards: {
      hasConfig: ({ context: { resource, dependents } }) =>
        time("guard", () => dependents.list(ConfigMap, { selector: { matchLabels: resource.metadata.labels } }))
          .length > 0,
    },
  }).createMachine({
    context: ({ input }) => input,
    initial: "Waiting",
    states: { Waiting: { always: { guard: "hasConfig", target: "Ready" } }, Ready: { tags: "ready" } },
  }),
  watches: [
    {
      resource: ConfigMap,
      map({ object: { metadata } }, readers) {
        time("map", () => readers.list(metadata.namespace));
        return time("selectingMap", () => readers.list(metadata.namespace, { matchLabels: metadata.labels }));
      },
    },
  ],
});
