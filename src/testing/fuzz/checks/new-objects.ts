import { PAUSED_ANNOTATION } from "../../../core/controller.ts";
import { ConfigMap } from "../../../resource/built-in.ts";
import type { Kind, KubeObject } from "../../../resource/object.ts";
import { captureEndState, type EndState, findDifferences } from "../../explore/end-state.ts";
import { toStateKey } from "../children.ts";
import { findController, type ObjectDraft } from "../examples.ts";
import { type Campaign, Life } from "../life.ts";
import { comeToRest } from "./quiet.ts";

type Drafts = readonly { kind: Kind; draft: ObjectDraft }[];

/** Where new objects come to rest, once all of them are ready. */
export interface Reference {
  /** The state of each, by its key. */
  states: Map<string, string | undefined>;
  children: EndState;
}

/** How much later the second set of new objects is made. Times that differ by under an hour count as equal. */
const LATER = 26 * 3_600_000 + 61_001;
/** The API server chooses these. */
const ALLOCATED = ["Service.spec.clusterIP", "Service.spec.clusterIPs", "Service.spec.ports.*.nodePort"];

/** Makes new objects in simulations of their own, for lives to be compared with. Many lives end with the same specs. */
export class NewObjects {
  readonly #campaign: Campaign;
  readonly #results: Map<string, Reference | undefined> = new Map();

  constructor(campaign: Campaign) {
    this.#campaign = campaign;
  }

  /** Resolves to undefined unless all of them become ready. */
  find(drafts: Drafts): Promise<Reference | undefined> {
    return this.#findOrRun(drafts, false);
  }

  /**
   * Finds the fields that do not follow from the spec, such as a password or a time. They differ if the same objects are
   * made once more: later, with other UIDs and at another generation.
   */
  async findUnstableFields(drafts: Drafts): Promise<string[]> {
    const [first, second] = [await this.find(drafts), await this.#findOrRun(drafts, true)];
    return first && second ? findDifferences(first.children, second.children).map(({ field }) => field) : [];
  }

  async #findOrRun(drafts: Drafts, isVaried: boolean): Promise<Reference | undefined> {
    const key = JSON.stringify([isVaried, drafts.map(({ kind, draft }) => [kind.apiVersion, kind.kind, draft])]);
    if (!this.#results.has(key)) this.#results.set(key, await this.#run(drafts, isVaried));
    return this.#results.get(key);
  }

  async #run(drafts: Drafts, isVaried: boolean): Promise<Reference | undefined> {
    const life = await Life.begin(this.#campaign);
    try {
      if (isVaried) await createVaried(life, drafts);
      else for (const { kind, draft } of drafts) await life.create(kind, draft);
      await comeToRest(life);
      const resources = life.listResources();
      if (!resources.every((object) => life.findActor(object)?.isReady)) return undefined;
      const states = new Map(resources.map((object) => [toStateKey(object), life.findActor(object)?.state]));
      return { states, children: captureChildren(life) };
    } catch {
      // A spec may be valid only as an edit. And if a new object makes a step throw, lives that begin so report that.
      return undefined;
    } finally {
      await life.stop();
    }
  }
}

/** The children and the outside world, without what records how they came to be. */
export function captureChildren(life: Life): EndState {
  const children = life.listChildren().map((child): KubeObject => {
    const { status: _status, ...content } = child as KubeObject & { status?: unknown };
    const { generation: _generation, ...metadata } = child.metadata;
    return { ...content, metadata };
  });
  return captureEndState(children, life.outside, [...ALLOCATED, ...(life.options.volatile ?? [])]);
}

async function createVaried(life: Life, drafts: Drafts): Promise<void> {
  await life.wait({ within: LATER, timers: 10 });
  // The server counts its UIDs, so this shifts all later ones.
  await life.create(ConfigMap, { metadata: { name: "kubactor-fuzz" } });
  await life.delete(ConfigMap, "kubactor-fuzz");
  for (const { kind, draft } of drafts) {
    const { metadata } = draft;
    const object = { ...draft, apiVersion: kind.apiVersion, kind: kind.kind } as KubeObject;
    if (!findController(life.harness.controllers, object)) {
      await life.create(kind, draft);
      continue;
    }
    const annotations = { ...metadata.annotations, [PAUSED_ANNOTATION]: "true" };
    await life.create(kind, { ...draft, metadata: { ...metadata, annotations } as ObjectDraft["metadata"] });
    life.server.raiseGeneration(life.objects.get(kind, metadata) as KubeObject);
    await life.edit(kind, metadata, { metadata: { annotations: { [PAUSED_ANNOTATION]: null } } });
  }
}
