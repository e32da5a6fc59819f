import { render } from "preact";
import { App } from "./app.tsx";
import { applyTheme, storedTheme } from "./theme.tsx";
import "./style/index.css";

applyTheme(storedTheme());
render(<App />, document.body);
