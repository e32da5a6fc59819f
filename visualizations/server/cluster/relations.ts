import { defer, finalize, map, merge, type Observable, startWith } from "rxjs";
import { listMessages } from "../../../src/analysis/describe/messages.ts";
import { formatSender, readMailbox } from "../../../src/resource/mailbox.ts";
import { type KubeObject, keyOf } from "../../../src/resource/object.ts";
import { formatPool } from "../../../src/resource/permit.ts";
import type { RelatedMessage, RelatedObject, Relations } from "../../protocol/relations.ts";
import { type ClusterContext, isSameGroupKind, resolveReference, toRelatedObject } from "./context.ts";
import type { Fleet } from "./fleet.ts";
import { TreeBuilder } from "./object-tree.ts";
import { toTreeObject, TreeWatches } from "./tree-watches.ts";

const MOST_MESSAGES = 50;

/** A message whose peer is described only if it is shown. */
type FoundMessage = Omit<RelatedMessage, "peer"> & { describePeer(this: void): RelatedObject };

/** Emits a function that finds an object's relations, whenever those may have changed. */
export function watchRelations(context: ClusterContext, fleet: Fleet): Observable<(object: KubeObject) => Relations> {
  return defer(() => {
    const watches = new TreeWatches(context.client);
    const build = (object: KubeObject): Relations => {
      const tree = new TreeBuilder(context, watches).build(toTreeObject(object), fleet);
      const messages = [...listReceived(context, object), ...listSent(context, fleet, object)].sort(
        (a, b) => Number(a.outcome !== undefined) - Number(b.outcome !== undefined),
      );
      const permits = fleet.summarize(object).permits.map(({ name, key, isHeld }) => ({ name, key, isHeld }));
      const distinct = new Map(permits.map((permit) => [`${permit.isHeld} ${formatPool(permit)}`, permit]));
      return {
        tree,
        isLoading: watches.isLoading(),
        messages: messages
          .slice(0, MOST_MESSAGES)
          .map(({ describePeer, ...rest }) => ({ ...rest, peer: describePeer() })),
        messageCount: messages.length,
        permits: [...distinct.values()].map((permit) => ({ ...permit, kindId: fleet.charted.id })),
      };
    };
    return merge(watches.changes, ...context.listFleets().map(({ members }) => members)).pipe(
      startWith(undefined),
      map(() => build),
      finalize(() => watches.close()),
    );
  });
}

function listReceived(context: ClusterContext, object: KubeObject): FoundMessage[] {
  const senders = new Map(readMailbox(object).map(({ from }) => [formatSender(from), from]));
  return listMessages(object).flatMap(({ from, ...message }) => {
    const sender = senders.get(from);
    return sender ? { ...message, direction: "received", describePeer: () => resolveReference(context, sender) } : [];
  });
}

/** A message is stored only in its receiver, so the mailboxes of all kinds that the controller sends to are searched. */
function listSent(context: ClusterContext, { charted }: Fleet, object: KubeObject): FoundMessage[] {
  const self = `${charted.kind.kind} ${keyOf(object.metadata)}`;
  const receivers = context
    .listFleets()
    .filter(
      ({ charted: { kind, outline } }) =>
        !outline?.memory && charted.outline?.sends?.some((one) => isSameGroupKind(one, kind)),
    );
  return receivers.flatMap((fleet) =>
    fleet
      .listMembers()
      .flatMap((member) =>
        member.summary.mailbox.flatMap(({ from, ...message }): FoundMessage[] =>
          from === self
            ? [{ ...message, direction: "sent", describePeer: () => toRelatedObject(context, fleet, member) }]
            : [],
        ),
      ),
  );
}
