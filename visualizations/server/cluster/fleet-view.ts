import { describeCause } from "../../../src/analysis/describe/cause.ts";
import { explainObject, judgeHealth, type ExplainOptions } from "../../../src/analysis/describe/explain.ts";
import { messageOf, shorten } from "../../../src/resource/errors.ts";
import { compileLabelFilter, type LabelFilter } from "../../../src/resource/selector.ts";
import { MOST_SELECTED, type SelectedObject } from "../../protocol/selection.ts";
import type { FleetQuery, FleetView, FleetRow } from "../../protocol/views.ts";
import { formatCause, groupByCause, identifyCause } from "./causes.ts";
import { type ClusterContext, LONGEST_CAUSE } from "./context.ts";
import { compareMembers, type Fleet, isTroubled, type FleetMember } from "./fleet.ts";
import { compileNamespaceFilter, listNamespaces } from "./namespace-filter.ts";

const PAGE_SIZE = 50;
/** A limit is needed because checkpoints may name any number of states that the chart lacks. */
const MOST_STATES = 2500;
export const MOST_LEAVES = 20;
export const LONGEST_EXPLANATION = 4000;

interface FilteredFleet extends Pick<FleetView, "problem" | "cause" | "states" | "healths"> {
  /** The longest waiting first. */
  matching: FleetMember[];
}

/** Filters and counts a fleet's objects, and returns one page of them, longest waiting first. */
export function buildFleetView(context: ClusterContext, fleet: Fleet, query: FleetQuery): FleetView {
  const listed = fleet.listMembers();
  const options = context.getExplainOptions(fleet);
  const { matching, ...counts } = filterFleet(context, fleet, query);
  const lastPage = Math.max(1, Math.ceil(matching.length / PAGE_SIZE));
  const first = (Math.min(lastPage, Math.max(1, Math.floor(Number(query.page)) || 1)) - 1) * PAGE_SIZE;
  return {
    view: "fleet",
    access: fleet.members.value.access,
    total: listed.length,
    ...counts,
    namespaces: listNamespaces(listed),
    matching: matching.length,
    first,
    pageSize: PAGE_SIZE,
    rows: matching.slice(first, first + PAGE_SIZE).map((member) => toRow(fleet, member, options)),
  };
}

/** Lists the objects on all pages of a view, up to as many as can be selected. */
export function listMatching(context: ClusterContext, fleet: Fleet, query: FleetQuery): SelectedObject[] {
  const { matching } = filterFleet(context, fleet, query);
  return matching.slice(0, MOST_SELECTED).map(({ name, namespace, uid }) => ({ name, namespace, uid }));
}

function filterFleet(context: ClusterContext, fleet: Fleet, query: FleetQuery): FilteredFleet {
  let hasLabels: LabelFilter;
  try {
    hasLabels = compileLabelFilter(query.labels ?? "");
  } catch (error) {
    return { problem: messageOf(error), states: [], healths: {}, matching: [] };
  }
  const options = context.getExplainOptions(fleet);
  const text = query.name?.trim().toLowerCase();
  const isInNamespace = compileNamespaceFilter(query.namespace, context.listFleets());
  const troubled = query.cause
    ? (groupByCause(context).find((cause) => identifyCause(cause) === query.cause)?.objects ?? [])
    : undefined;
  const own = troubled?.filter((object) => object.fleet === fleet);

  const states = new Map<string, FleetView["states"][number]>();
  const healths: FleetView["healths"] = {};
  const matching: FleetMember[] = [];
  for (const member of own?.map((object) => object.member) ?? fleet.listMembers()) {
    if (!isInNamespace(member) || (text && !member.name.includes(text)) || !hasLabels(member.labels)) continue;
    const health = judgeHealth(member.summary, options);
    // The counts by health follow the chosen state, and the counts by state follow the chosen health.
    const isInState = !query.state || member.paths.includes(query.state);
    if (isInState) healths[health] = (healths[health] ?? 0) + 1;
    if (query.health && health !== query.health) continue;
    for (const path of member.paths) {
      const count = states.get(path) ?? [path, 0, 0];
      count[1]++;
      if (isTroubled(health)) count[2]++;
      if (states.size < MOST_STATES) states.set(path, count);
    }
    if (isInState) matching.push(member);
  }
  const cause = own && formatCause(own);
  return { cause, states: [...states.values()], healths, matching: matching.sort(compareMembers) };
}

function toRow({ tree }: Fleet, { name, namespace, uid, summary }: FleetMember, options: ExplainOptions): FleetRow {
  const explanation = explainObject(summary, tree, options);
  const { health, why } = explanation;
  const cause = describeCause(summary, tree, explanation, options.now);
  const whole = health === "paused" || why.includes(cause.slice(0, -1)) ? why : `${cause}\n${why}`;
  return {
    name,
    namespace,
    uid,
    leaves: summary.leaves.slice(0, MOST_LEAVES),
    since: summary.since,
    health,
    isDeleting: summary.finalizers && true,
    cause: shorten(cause, LONGEST_CAUSE),
    why: shorten(whole, LONGEST_EXPLANATION),
  };
}
