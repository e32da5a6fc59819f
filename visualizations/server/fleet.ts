import { BehaviorSubject, Subscription } from "rxjs";
import { judgeHealth, type ExplainOptions } from "../../src/analysis/describe/explain.ts";
import { listActiveStates, type OutlineTree, indexOutline } from "../../src/core/outline/tree.ts";
import {
  type DisplayedHealth,
  type ObjectSummary,
  summarizeObject,
} from "../../src/analysis/describe/object-summary.ts";
import type { Client } from "../../src/kube/client/client.ts";
import { groupOf, type KubeObject, keyOf, type Metadata } from "../../src/resource/object.ts";
import { parseSelector } from "../../src/resource/selector.ts";
import type { ChartAnswer, KindEntry } from "../protocol.ts";
import { type Charted, revisionOf } from "./kinds.ts";
import { type Mirrored, mirror } from "./mirror.ts";
import type { Unstored } from "./unstored.ts";

/** What is kept of each object: enough to count, filter and explain it. */
export interface Member extends Pick<Metadata, "name" | "namespace" | "labels"> {
  key: string;
  standing: ObjectSummary;
  /** The paths of its active states, outer ones included. */
  paths: string[];
}

export function isTroubled(health: DisplayedHealth): boolean {
  return health === "failing" || health === "stalled" || health === "unanswered";
}

/** All the objects of one kind, kept up to date until it is closed. */
export class Fleet {
  readonly charted: Charted;
  readonly revision: string;
  readonly tree: OutlineTree | undefined;
  readonly chart: Promise<ChartAnswer>;
  /** Under `dev` only. */
  readonly unstored: Unstored | undefined;
  readonly members: BehaviorSubject<Mirrored<Member>>;
  readonly #lifetime: Subscription = new Subscription();

  constructor(
    charted: Charted,
    chart: Promise<ChartAnswer>,
    { client, namespace, unstored }: { client: Client; namespace: string | undefined; unstored: Unstored | undefined },
  ) {
    this.charted = charted;
    this.revision = revisionOf(charted);
    this.tree = charted.outline && indexOutline(charted.outline);
    this.chart = chart;
    this.unstored = unstored;
    this.members = new BehaviorSubject<Mirrored<Member>>({ access: { is: "loading" }, items: new Map() });

    // An unstored step comes without its object, so under `dev` those are kept whole.
    const whole = new Map<string, KubeObject>();
    const keep = (object: KubeObject): Member | undefined => {
      if (unstored) whole.set(object.metadata.uid, object);
      return this.#memberOf(object);
    };
    // An object that has stopped matching may still have a checkpoint to show, unless none is ever stored.
    const { memory, selector: text = "" } = charted.outline ?? {};
    const selector = memory && parseSelector(text);
    this.#lifetime.add(
      mirror(client, { kind: charted.kind, namespace, selector, admits: charted.admits }, keep).subscribe(this.members),
    );
    this.#lifetime.add(
      unstored?.changes.subscribe((uid) => {
        const object = whole.get(uid);
        const member = object && this.#memberOf(object);
        const { items } = this.members.value;
        if (member && items.has(member.key)) items.set(member.key, member);
        this.members.next(this.members.value);
      }),
    );
  }

  standingOf(object: KubeObject): ObjectSummary {
    return summarizeObject(object, this.tree, this.unstored?.checkpointOf(object));
  }

  /** Under `dev` a controller's filter is in another process, so its objects are known by their checkpoints. */
  listed(): Member[] {
    const all = [...this.members.value.items.values()];
    const { memory, narrowed } = this.charted.outline ?? {};
    return memory && narrowed && this.unstored ? all.filter(({ standing }) => standing.checkpoint) : all;
  }

  entry(moment: ExplainOptions): KindEntry {
    const { access } = this.members.value;
    const listed = this.listed();
    const { id, kind } = this.charted;
    let troubled = 0;
    for (const { standing } of listed) if (isTroubled(judgeHealth(standing, moment))) troubled++;
    const counts = access.is === "live" || listed.length > 0 ? { total: listed.length, troubled } : {};
    return { id, kind: kind.kind, group: groupOf(kind), revision: this.revision, ...counts };
  }

  close(): void {
    this.#lifetime.unsubscribe();
  }

  #memberOf(object: KubeObject): Member {
    const { name, namespace, labels } = object.metadata;
    const whole = this.standingOf(object);
    const checkpoint = whole.checkpoint && { ...whole.checkpoint, context: {}, history: [] };
    const known = this.tree ? listActiveStates(this.tree, whole.leaves).map(({ path }) => path) : [];
    const paths = [...new Set([...known, ...whole.leaves])].filter(Boolean);
    return { key: keyOf(object.metadata), name, namespace, labels, standing: { ...whole, checkpoint }, paths };
  }
}
