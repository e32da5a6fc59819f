import { explainObject, judgeHealth } from "../../../src/analysis/describe/explain.ts";
import type { DisplayedHealth } from "../../../src/analysis/describe/object-summary.ts";
import { shorten } from "../../../src/resource/errors.ts";
import type { CauseGroup, TroubledObject, TroubleView } from "../../protocol/trouble.ts";
import { type Cause, formatCause, groupByCause, identifyCause, type TroubledMember } from "./causes.ts";
import type { ClusterContext } from "./context.ts";
import { compareMembers, type Fleet } from "./fleet.ts";
import { LONGEST_EXPLANATION, MOST_LEAVES } from "./fleet-view.ts";
import { compileNamespaceFilter, listNamespaces } from "./namespace-filter.ts";
import { listPools } from "./pool-view.ts";

const MOST_GROUPS = 50;
const MOST_EXAMPLES = 3;
/** A controller that does not run explains much else, and a stalled object needs a person while a failing one may not. */
const URGENCY: readonly DisplayedHealth[] = ["unanswered", "stalled", "failing"];

/** Builds the first page: the objects of all kinds that are in trouble, by cause. */
export function buildTroubleView(context: ClusterContext, namespace: string | undefined): TroubleView {
  const fleets = context.listFleets();
  const isShown = compileNamespaceFilter(namespace, fleets);
  const causes = groupByCause(context)
    .map((cause) => ({ ...cause, objects: cause.objects.filter(({ member }) => isShown(member)) }))
    .filter(({ objects }) => objects.length > 0)
    .sort((a, b) => b.objects.length - a.objects.length || (a.pattern < b.pattern ? -1 : 1));
  const kinds = fleets.flatMap((fleet) => {
    const options = context.getExplainOptions(fleet);
    const members = fleet.listMembers().filter(isShown);
    const healths: TroubleView["kinds"][number]["healths"] = {};
    for (const { summary } of members) {
      const health = judgeHealth(summary, options);
      healths[health] = (healths[health] ?? 0) + 1;
    }
    return members.length > 0 ? { id: fleet.charted.id, kind: fleet.charted.kind.kind, healths } : [];
  });
  return {
    view: "trouble",
    troubled: causes.reduce((sum, { objects }) => sum + objects.length, 0),
    causes: causes.length,
    groups: causes
      .slice(0, MOST_GROUPS)
      .sort((a, b) => URGENCY.indexOf(a.health) - URGENCY.indexOf(b.health))
      .map((cause) => toCauseGroup(context, cause)),
    kinds,
    pools: listPools(context),
    namespaces: listNamespaces(fleets.flatMap((fleet) => fleet.listMembers())),
  };
}

function toCauseGroup(context: ClusterContext, cause: Cause): CauseGroup {
  const { health, objects } = cause;
  const counts = new Map<Fleet, number>();
  for (const { fleet } of objects) counts.set(fleet, (counts.get(fleet) ?? 0) + 1);
  const oldestFirst = objects.toSorted((a, b) => compareMembers(a.member, b.member));
  const text = formatCause(objects);
  return {
    id: identifyCause(cause),
    health,
    cause: text,
    count: objects.length,
    kinds: [...counts].map(([{ charted }, count]) => ({ id: charted.id, kind: charted.kind.kind, count })),
    examples: oldestFirst.slice(0, MOST_EXAMPLES).map((object) => toTroubledObject(context, object, text)),
  };
}

function toTroubledObject(
  context: ClusterContext,
  { fleet, member, fault }: TroubledMember,
  shared: string,
): TroubledObject {
  const { name, namespace, summary } = member;
  const { why } = explainObject(summary, fleet.tree, context.getExplainOptions(fleet));
  return {
    kind: fleet.charted.kind.kind,
    kindId: fleet.charted.id,
    name,
    namespace,
    leaves: summary.leaves.slice(0, MOST_LEAVES),
    since: summary.since,
    cause: fault.text === shared ? undefined : fault.text,
    why: shorten(why, LONGEST_EXPLANATION),
  };
}
