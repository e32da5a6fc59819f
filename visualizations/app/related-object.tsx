import type { ComponentChildren, JSX } from "preact";
import { keyOf } from "../../src/resource/object.ts";
import type { ObjectLink, PoolLink, RelatedObject } from "../protocol/relations.ts";
import { HealthTag } from "./components.tsx";
import { formatHref, keepNamespace, type PageRoute } from "./route.ts";
import "./style/relations.css";

/** Returns undefined if the object has no page. */
export function formatObjectHref(
  { kindId, name, namespace }: ObjectLink,
  params: PageRoute["params"],
): string | undefined {
  return kindId && formatHref({ kind: kindId, object: { name, namespace }, params });
}

export function formatPoolHref({ kindId, name, key }: PoolLink, route: PageRoute): string {
  // An empty parameter is left out of a URL, but an empty key is a pool of its own.
  const href = formatHref({ kind: kindId, params: { ...keepNamespace(route), pool: name, key } });
  return key === "" ? `${href}&key=` : href;
}

/** One object among others of several kinds: its name as a link, its state and health, and why it is not ready. */
export function RelatedObjectLine(props: {
  object: RelatedObject;
  href: string | undefined;
  /** An object in this namespace is shown by its name alone. */
  namespace?: string | undefined;
  children?: ComponentChildren;
}): JSX.Element {
  const { object, href, namespace, children } = props;
  const { kind, name, health, state, cause } = object;
  const label = (
    <>
      <span class="muted">{kind}</span> <b>{object.namespace === namespace ? name : keyOf(object)}</b>
    </>
  );
  return (
    <div class="related">
      <span class="row-line">
        <span class="clip related-name" title={`${kind} ${keyOf(object)}`}>
          {href ? <a href={href}>{label}</a> : label}
        </span>
        <span class="muted clip related-state" title={state}>
          {state}
        </span>
        {children}
        {health && <HealthTag health={health} />}
      </span>
      {cause && (
        <span class="row-why" title={cause}>
          {cause}
        </span>
      )}
    </div>
  );
}
