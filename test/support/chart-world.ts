import { onTestFinished } from "vitest";
import { formatOutline, type Outline } from "../../src/core/outline/format.ts";
import { CRD } from "../../src/resource/crd/crd.ts";
import { createWorld, unique } from "./world.ts";

/** A world in which any chart can be published on a kind of its own, with objects in any state and no controller. */
export async function createChartWorld() {
  const world = await createWorld();

  async function publish(outline: Outline) {
    const group = `${unique("c")}.example.com`;
    const { kind } = outline;
    const plural = "samples";
    const crd = { name: `${plural}.${group}` };
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    await world.admin.request(CRD, crd, {
      method: "POST",
      body: {
        apiVersion: CRD.apiVersion,
        kind: CRD.kind,
        metadata: { ...crd, annotations: { "kubactor.dev/chart": formatOutline({ ...outline, memory: undefined }) } },
        spec: {
          group,
          scope: "Namespaced",
          names: { kind, plural },
          versions: [{ name: "v1", served: true, storage: true, schema }],
        },
      },
    });
    // The chart is removed from the CRD, or every later visualizer would watch this kind too.
    onTestFinished(async () => {
      const body = { metadata: { annotations: null } };
      await world.admin.request(CRD, crd, { method: "PATCH", patch: "merge", body });
    });
    await world.established(crd.name);

    const Kind = { apiVersion: `${group}/v1`, kind, location: { plural, namespaced: true } };
    const id = `${kind.toLowerCase()}.${group}`;
    return {
      id,
      fleetHash: `#/${id}`,
      /** Creates an object with this checkpoint, or with none, and returns the hash of its page. */
      async add(name: string, machine?: object) {
        const status = machine && {
          observedGeneration: 1,
          machine: { format: 2, version: outline.version, ...machine },
        };
        const metadata = { name, namespace: world.namespace };
        const body = { apiVersion: Kind.apiVersion, kind, metadata, status };
        await world.admin.request(Kind, metadata, { method: "POST", body });
        return `#/${id}/${world.namespace}/${name}`;
      },
    };
  }
  return { ...world, publish };
}
