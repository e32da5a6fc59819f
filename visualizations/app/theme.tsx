import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "./components.tsx";

const THEMES = ["system", "light", "dark"] as const;
type Theme = (typeof THEMES)[number];

export function storedTheme(): Theme {
  return THEMES.find((theme) => theme === localStorage.getItem("theme")) ?? "system";
}

export function applyTheme(theme: Theme): void {
  document.documentElement.style.colorScheme = theme === "system" ? "light dark" : theme;
}

/** The buttons that choose a light or dark theme. The browser remembers the choice. */
export function ThemeChoice(): JSX.Element {
  const [theme, setTheme] = useState(storedTheme);
  const choose = (chosen: Theme): void => {
    localStorage.setItem("theme", chosen);
    applyTheme(chosen);
    setTheme(chosen);
  };
  return (
    <div class="theme" role="group" aria-label="Theme">
      <Icon name="theme" />
      {THEMES.map((one) => (
        <button type="button" aria-pressed={one === theme} onClick={() => choose(one)}>
          {one}
        </button>
      ))}
    </div>
  );
}
