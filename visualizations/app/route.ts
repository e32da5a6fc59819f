import { useEffect, useState } from "preact/hooks";

/** Where the page is: `#/kind`, or `#/kind/namespace/name`, with `-` for no namespace. All else is in `params`. */
export interface Route {
  kind?: string | undefined;
  object?: { name: string; namespace: string | undefined } | undefined;
  params: Record<string, string | undefined>;
}

export function hrefOf({ kind, object, params }: Route): string {
  const parts = [kind, ...(object ? [object.namespace ?? "-", object.name] : [])];
  const path = parts.map((part) => encodeURIComponent(part ?? "")).join("/");
  const query = queryOf(params);
  return `#/${path}${query && `?${query}`}`;
}

export function queryOf(params: Route["params"]): string {
  return new URLSearchParams(Object.entries(params).filter(([, value]) => value) as string[][]).toString();
}

/** The route with some parameters changed. `undefined` removes one. */
export function amended(route: Route, params: Route["params"]): Route {
  return { ...route, params: { ...route.params, ...params } };
}

/** With `replace`, the browser's Back does not return to where the page is now. */
export function go(route: Route, how: "assign" | "replace" = "assign"): void {
  location[how](hrefOf(route));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = (): void => setRoute(currentRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

export function currentRoute(): Route {
  const [, path = "", query] = /^#\/([^?]*)(?:\?(.*))?$/s.exec(location.hash) ?? [];
  const [kind, namespace, name] = path.split("/").map(decoded);
  return {
    kind: kind || undefined,
    object: name ? { name, namespace: namespace === "-" ? undefined : namespace } : undefined,
    params: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Unlike `decodeURIComponent`, it takes a stray `%`. */
function decoded(part: string): string {
  return new URLSearchParams(`part=${part.replaceAll("&", "%26")}`).get("part") ?? "";
}
