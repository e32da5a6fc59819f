import { useEffect, useRef, useState } from "preact/hooks";

/** Returns the time, and renders the component again each second. A simulation passes its own time as `fixed`. */
export function useNow(fixed?: number): number {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), 1000);
    return () => clearInterval(timer);
  }, []);
  return fixed ?? Date.now();
}

/** Binds keys that work anywhere but in a field or a dialog. */
export function useShortcuts(actions: Record<string, () => void>): void {
  const latest = useRef(actions);
  latest.current = actions;
  useEffect(() => {
    const handle = (event: KeyboardEvent): void => {
      const action = Object.hasOwn(latest.current, event.key) ? latest.current[event.key] : undefined;
      const busy =
        (event.target as Element).closest("input:not([type=checkbox]), textarea, select") ??
        document.querySelector("dialog[open]");
      if (!action || busy || event.metaKey || (event.ctrlKey && !event.altKey)) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", handle);
    return () => removeEventListener("keydown", handle);
  }, []);
}
