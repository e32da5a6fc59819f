import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { useShortcuts } from "../hooks.ts";
import { withParams, currentRoute, navigate, type PageRoute } from "../route.ts";

const FIELDS = [
  { key: "namespace", label: "Namespace", placeholder: "Namespace" },
  { key: "name", label: "Name", placeholder: "Name ( / )" },
  { key: "labels", label: "Labels", placeholder: "Labels: app=web" },
] as const;

/** The fields that filter a fleet. Their values are kept in the URL. */
export function Filters(props: {
  route: PageRoute;
  /** The fields to show, if not all. */
  keys?: (typeof FIELDS)[number]["key"][];
  namespaces: string[];
  problem: string | undefined;
}): JSX.Element {
  const fields = FIELDS.filter(({ key }) => props.keys?.includes(key) ?? true);
  const form = useRef<HTMLFormElement>(null);
  const field = (key: string): HTMLInputElement => form.current?.elements.namedItem(key) as HTMLInputElement;
  useShortcuts({ "/": () => (field("name") ?? field("namespace")).focus() });
  // The route in `props` lags behind typing and would undo a keystroke, so the address bar itself is read.
  useEffect(() => {
    const { params } = currentRoute();
    for (const { key } of fields) if (field(key).value !== (params[key] ?? "")) field(key).value = params[key] ?? "";
  }, [props.route]);

  return (
    <form ref={form} class="filters" role="search" onSubmit={(event) => event.preventDefault()}>
      {fields.map(({ key, label, placeholder }) => (
        <input
          type="search"
          name={key}
          aria-label={label}
          placeholder={placeholder}
          autocomplete="off"
          spellcheck={false}
          list={key === "namespace" ? "namespaces" : undefined}
          aria-invalid={key === "labels" && props.problem !== undefined}
          onInput={({ currentTarget }) =>
            navigate(withParams(currentRoute(), { [key]: currentTarget.value, page: undefined }), "replace")
          }
        />
      ))}
      <datalist id="namespaces">
        {props.namespaces.map((namespace) => (
          <option key={namespace} value={namespace} />
        ))}
      </datalist>
    </form>
  );
}
