import { useEffect, useState } from "preact/hooks";

/**
 * The view that the URL names: `#/` for the first page, `#/kind`, or `#/kind/namespace/name` with `-` for no namespace,
 * and its `params`.
 */
export interface PageRoute {
  kind?: string | undefined;
  object?: { name: string; namespace: string | undefined } | undefined;
  params: Record<string, string | undefined>;
}

export function formatHref({ kind, object, params }: PageRoute): string {
  const parts = [kind, ...(object ? [object.namespace ?? "-", object.name] : [])];
  const path = parts.map((part) => encodeURIComponent(part ?? "")).join("/");
  const query = formatQuery(params);
  return `#/${path}${query && `?${query}`}`;
}

export function formatQuery(params: PageRoute["params"]): string {
  return new URLSearchParams(Object.entries(params).filter(([, value]) => value) as string[][]).toString();
}

/** Returns the route with some parameters changed. `undefined` removes one. */
export function withParams(route: PageRoute, params: PageRoute["params"]): PageRoute {
  return { ...route, params: { ...route.params, ...params } };
}

/** The parameters to take along to another view. Only the namespace filter means the same in all of them. */
export function keepNamespace({ params }: PageRoute): PageRoute["params"] {
  return { namespace: params.namespace };
}

/** Goes to a route. With `replace`, the browser's Back does not return to the current one. */
export function navigate(route: PageRoute, how: "assign" | "replace" = "assign"): void {
  location[how](formatHref(route));
}

export function useRoute(): PageRoute {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = (): void => setRoute(currentRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

export function currentRoute(): PageRoute {
  const [, path = "", query] = /^#\/([^?]*)(?:\?(.*))?$/s.exec(location.hash) ?? [];
  const [kind, namespace, name] = path.split("/").map(decodePathPart);
  return {
    kind: kind || undefined,
    object: name ? { name, namespace: namespace === "-" ? undefined : namespace } : undefined,
    params: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Decodes a part of the path. Unlike `decodeURIComponent`, it does not throw on a stray `%`. */
function decodePathPart(part: string): string {
  return new URLSearchParams(`part=${part.replaceAll("&", "%26")}`).get("part") ?? "";
}
