import { BehaviorSubject, Subscription } from "rxjs";
import { judgeHealth, type ExplainOptions } from "../../../src/analysis/describe/explain.ts";
import { listActiveStates, type OutlineTree, indexOutline, toChartPath } from "../../../src/core/outline/tree.ts";
import {
  type DisplayedHealth,
  type ObjectSummary,
  summarizeObject,
} from "../../../src/analysis/describe/object-summary.ts";
import type { MachineState } from "../../../src/core/checkpoint/checkpoint.ts";
import { readStoredRequests, type StoredRequest } from "../../../src/core/checkpoint/permit-requests.ts";
import { listOutlinedChildren } from "../../../src/core/outline/child-machines.ts";
import type { Client } from "../../../src/kube/client/client.ts";
import { groupOf, type KubeObject, keyOf, type Metadata } from "../../../src/resource/object.ts";
import { parseSelector } from "../../../src/resource/selector.ts";
import type { ChartAnswer } from "../../protocol/chart.ts";
import type { KindEntry } from "../../protocol/views.ts";
import { NO_STATE } from "../../chart/no-state.ts";
import { type ChartedKind, hashChart } from "../kinds.ts";
import { type WatchedObjects, watchQuery } from "../watch-query.ts";
import type { UnstoredSteps } from "./unstored-steps.ts";

/** What is kept of each object: enough to count, filter and explain it. */
export interface FleetMember extends Pick<Metadata, "name" | "namespace" | "uid" | "labels"> {
  key: string;
  summary: ObjectSummary;
  /** The paths of its active states, outer ones and those of child machines included. */
  paths: string[];
  /** The permits that it holds or waits for, if any. */
  requests: StoredRequest[] | undefined;
}

/** The order of every list of objects: the longest waiting first. */
export function compareMembers(a: FleetMember, b: FleetMember): number {
  return a.summary.since - b.summary.since || (a.key < b.key ? -1 : 1);
}

export function isTroubled(health: DisplayedHealth): boolean {
  return health === "failing" || health === "stalled" || health === "unanswered";
}

/** All the objects of one kind, kept up to date until it is closed. */
export class Fleet {
  readonly charted: ChartedKind;
  readonly revision: string;
  readonly tree: OutlineTree | undefined;
  readonly chart: Promise<ChartAnswer>;
  /** It is present only under `kubactor dev`. */
  readonly unstored: UnstoredSteps | undefined;
  readonly members: BehaviorSubject<WatchedObjects<FleetMember>>;
  readonly #lifetime: Subscription = new Subscription();

  constructor(
    charted: ChartedKind,
    chart: Promise<ChartAnswer>,
    {
      client,
      namespace,
      unstored,
    }: { client: Client; namespace: string | undefined; unstored: UnstoredSteps | undefined },
  ) {
    this.charted = charted;
    this.revision = hashChart(charted);
    this.tree = charted.outline && indexOutline(charted.outline);
    this.chart = chart;
    this.unstored = unstored;
    this.members = new BehaviorSubject<WatchedObjects<FleetMember>>({ access: { is: "loading" }, items: new Map() });

    // A report of an unstored step does not include its object, so under `dev` the whole objects are kept here.
    const whole = new Map<string, KubeObject>();
    const keep = (object: KubeObject): FleetMember | undefined => {
      if (unstored) whole.set(object.metadata.uid, object);
      return this.#toMember(object);
    };
    // An object that no longer matches the selector may still have a stored checkpoint to show. So the watch uses the
    // selector only for a controller that keeps its checkpoints in memory.
    const { memory, selector: text = "" } = charted.outline ?? {};
    const selector = memory && parseSelector(text);
    this.#lifetime.add(
      watchQuery(client, { kind: charted.kind, namespace, selector, admits: charted.admits }, keep).subscribe(
        this.members,
      ),
    );
    this.#lifetime.add(
      unstored?.changes.subscribe((uid) => {
        const object = whole.get(uid);
        const member = object && this.#toMember(object);
        const { items } = this.members.value;
        if (member && items.has(member.key)) items.set(member.key, member);
        this.members.next(this.members.value);
      }),
    );
  }

  summarize(object: KubeObject): ObjectSummary {
    return summarizeObject(object, this.tree, this.unstored?.findCheckpoint(object));
  }

  /**
   * Lists the objects to show. Under `dev` a controller's filter runs in another process, so a controller with
   * checkpoints in memory is taken to manage only the objects for which it has reported one.
   */
  listMembers(): FleetMember[] {
    const all = [...this.members.value.items.values()];
    const { memory, narrowed } = this.charted.outline ?? {};
    return memory && narrowed && this.unstored ? all.filter(({ summary }) => summary.checkpoint) : all;
  }

  toKindEntry(explainOptions: ExplainOptions): KindEntry {
    const { access } = this.members.value;
    const listed = this.listMembers();
    const { id, kind } = this.charted;
    let troubled = 0;
    for (const { summary } of listed) if (isTroubled(judgeHealth(summary, explainOptions))) troubled++;
    const counts = access.is === "live" || listed.length > 0 ? { total: listed.length, troubled } : {};
    return { id, kind: kind.kind, group: groupOf(kind), revision: this.revision, access, ...counts };
  }

  close(): void {
    this.#lifetime.unsubscribe();
  }

  #toMember(object: KubeObject): FleetMember {
    const { name, namespace, uid, labels } = object.metadata;
    const whole = this.summarize(object);
    const checkpoint = whole.checkpoint && {
      ...withoutContexts(whole.checkpoint),
      history: [],
      packedHistory: undefined,
    };
    const children = listOutlinedChildren(this.tree, checkpoint?.children);
    const known = this.tree ? listActiveStates(this.tree, whole.leaves).map(({ path }) => path) : [];
    const inChildren = children.flatMap(({ tree, machine, leaves }) =>
      tree && !machine.done ? listActiveStates(tree, leaves).map(({ path }) => toChartPath(tree, path)) : [],
    );
    const paths = [...new Set([...known, ...whole.leaves, ...inChildren])].filter(Boolean);
    if (this.tree && known.length === 0) paths.push(NO_STATE);
    const requests = whole.permits.length > 0 ? readStoredRequests("", object) : undefined;
    const summary = { ...whole, checkpoint, children };
    return { key: keyOf(object.metadata), name, namespace, uid, labels, summary, paths, requests };
  }
}

function withoutContexts<T extends MachineState>(machine: T): T {
  const children =
    machine.children && Object.entries(machine.children).map(([id, child]) => [id, withoutContexts(child)]);
  return { ...machine, context: {}, children: children && Object.fromEntries(children) };
}
