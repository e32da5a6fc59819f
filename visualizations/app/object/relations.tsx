import type { JSX } from "preact";
import { formatPool } from "../../../src/resource/permit.ts";
import type { RelatedMessage, Relations, TreeNode } from "../../protocol/relations.ts";
import { Empty, formatNumber, Icon, Tag } from "../components.tsx";
import { formatObjectHref, formatPoolHref, RelatedObjectLine } from "../related-object.tsx";
import { keepNamespace, type PageRoute } from "../route.ts";

/** The tab that shows an object among its owners and children, with its messages and permits. */
export function TreeTab({ relations, route }: { relations: Relations | undefined; route: PageRoute }): JSX.Element {
  if (!relations) return <Empty title="Loading…" />;
  const { tree, isLoading, messages, messageCount, permits } = relations;
  const isAlone = tree.isSelf && tree.children.length + tree.problems.length === 0;
  return (
    <>
      <section class="section" aria-label="Owners and children" aria-busy={isLoading}>
        <h2>Owners and children</h2>
        <ul class="tree">
          <Branch node={tree} owner={undefined} route={route} />
        </ul>
        {isAlone && <p class="muted">{isLoading ? "Loading…" : "It has no owner and no children."}</p>}
      </section>
      {permits.length > 0 && (
        <section class="section" aria-label="Permits">
          <h2>Permits</h2>
          <ul>
            {permits.map((permit) => (
              <li class="card">
                <span class="row-line">
                  <Icon name="lock" />
                  <a class="clip" href={formatPoolHref(permit, route)}>
                    {formatPool(permit)}
                  </a>
                  <span class="push">
                    <Tag tone={permit.isHeld ? "good" : "accent"}>{permit.isHeld ? "Held" : "In the queue"}</Tag>
                  </span>
                </span>
              </li>
            ))}
          </ul>
        </section>
      )}
      {messages.length > 0 && (
        <section class="section" aria-label="Messages">
          <h2>Messages</h2>
          <ul>
            {messages.map((message) => (
              <MessageCard message={message} route={route} />
            ))}
          </ul>
          {messageCount > messages.length && (
            <p class="muted">And {formatNumber(messageCount - messages.length)} more.</p>
          )}
        </section>
      )}
    </>
  );
}

function Branch({
  node,
  owner,
  route,
}: {
  node: TreeNode;
  owner: TreeNode | undefined;
  route: PageRoute;
}): JSX.Element {
  const { isSelf, children, omitted, problems } = node;
  const params = keepNamespace(route);
  // An object with no chart has no page, but its owner's page shows its content.
  const href =
    formatObjectHref(node, { ...params, tab: "tree" }) ??
    (owner && formatObjectHref(owner, { ...params, tab: "dependents" }));
  return (
    <li aria-current={isSelf ? "true" : undefined}>
      <RelatedObjectLine object={node} href={isSelf ? undefined : href} namespace={route.object?.namespace} />
      {children.length + omitted + problems.length > 0 && (
        <ul>
          {children.map((child) => (
            <Branch key={`${child.kind}/${child.namespace}/${child.name}`} node={child} owner={node} route={route} />
          ))}
          {omitted > 0 && <li class="muted tree-note">And {formatNumber(omitted)} more.</li>}
          {problems.map((problem) => (
            <li class="muted tree-note">{problem}</li>
          ))}
        </ul>
      )}
    </li>
  );
}

function MessageCard({ message, route }: { message: RelatedMessage; route: PageRoute }): JSX.Element {
  const { type, direction, peer, outcome, reason } = message;
  return (
    <li class="card">
      <span class="row-line">
        <Icon name="send" />
        <b class="clip">{type}</b> <span class="muted">{direction === "sent" ? "sent to" : "received from"}</span>
        <span class="push">
          <Tag tone={outcome === undefined ? "accent" : outcome === "accepted" ? "good" : "bad"}>
            {outcome ?? "waiting"}
          </Tag>
        </span>
      </span>
      <RelatedObjectLine
        object={peer}
        href={formatObjectHref(peer, { ...keepNamespace(route), tab: "tree" })}
        namespace={route.object?.namespace}
      />
      {reason && <span class="message">{reason}</span>}
    </li>
  );
}
