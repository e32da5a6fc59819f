import { explainObject, judgeHealth, type ExplainOptions } from "../../../src/analysis/describe/explain.ts";
import { messageOf, shorten } from "../../../src/resource/errors.ts";
import type { LabelSelector } from "../../../src/resource/object.ts";
import { matchesSelector, parseSelector } from "../../../src/resource/selector.ts";
import type { FleetQuery, FleetView, FleetRow } from "../../protocol/views.ts";
import { type Fleet, isTroubled, type FleetMember } from "./fleet.ts";

const PAGE_SIZE = 50;
const MOST_NAMESPACES = 200;
/** A limit is needed because checkpoints may name any number of states that the chart lacks. */
const MOST_STATES = 2500;

/** Filters and counts a fleet's objects, and returns one page of them, longest waiting first. */
export function buildFleetView(fleet: Fleet, query: FleetQuery, explainOptions: ExplainOptions): FleetView {
  const { tree, members } = fleet;
  const { access } = members.value;
  const listed = fleet.listMembers();
  let selector: LabelSelector | undefined;
  let problem: string | undefined;
  try {
    selector = query.labels ? parseSelector(query.labels) : undefined;
  } catch (error) {
    problem = messageOf(error);
  }
  const text = query.name?.trim().toLowerCase();
  const namespace = query.namespace?.trim();

  const states = new Map<string, FleetView["states"][number]>();
  const healths: FleetView["healths"] = {};
  const namespaces = new Set<string>();
  const matching: FleetMember[] = [];
  for (const member of problem ? [] : listed) {
    if (member.namespace && namespaces.size < MOST_NAMESPACES) namespaces.add(member.namespace);
    if ((namespace && member.namespace !== namespace) || (text && !member.name.includes(text))) continue;
    if (selector && !matchesSelector(selector, member.labels)) continue;
    const health = judgeHealth(member.summary, explainOptions);
    healths[health] = (healths[health] ?? 0) + 1;
    if (query.health && health !== query.health) continue;
    for (const path of member.paths) {
      const count = states.get(path) ?? [path, 0, 0];
      count[1]++;
      if (isTroubled(health)) count[2]++;
      if (states.size < MOST_STATES) states.set(path, count);
    }
    if (!query.state || member.paths.includes(query.state)) matching.push(member);
  }

  matching.sort((a, b) => a.summary.since - b.summary.since || (a.key < b.key ? -1 : 1));
  const lastPage = Math.max(1, Math.ceil(matching.length / PAGE_SIZE));
  const first = (Math.min(lastPage, Math.max(1, Math.floor(Number(query.page)) || 1)) - 1) * PAGE_SIZE;
  const rows = matching.slice(first, first + PAGE_SIZE).map(({ name, namespace, summary }): FleetRow => {
    const { health, why } = explainObject(summary, tree, explainOptions);
    return {
      name,
      namespace,
      leaves: summary.leaves.slice(0, 20),
      since: summary.since,
      health,
      // A waiting state's own message usually says what it waits for better than the general explanation does.
      why: shorten((health === "waiting" && summary.held === undefined && summary.message) || why, 300),
    };
  });
  return {
    view: "fleet",
    access,
    problem,
    total: listed.length,
    states: [...states.values()],
    healths,
    namespaces: [...namespaces].sort(),
    matching: matching.length,
    first,
    pageSize: PAGE_SIZE,
    rows,
  };
}
