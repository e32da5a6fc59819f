import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { MOST_SELECTED, type SelectedObject } from "../../protocol/selection.ts";
import type { FleetView } from "../../protocol/views.ts";
import { callApi, type LoadedChart } from "../api.ts";
import { formatNumber, Icon } from "../components.tsx";
import { notify } from "../notices.tsx";
import { PAUSING } from "../object/pause-button.tsx";
import { formatQuery, type PageRoute } from "../route.ts";
import { type BulkAction, BulkDialog } from "./dialog.tsx";
import type { Selection } from "./selection.ts";
import "../style/selection.css";

/** Offers what can be done to all selected objects. It shows nothing while none is selected. */
export function SelectionBar(props: {
  chart: LoadedChart;
  route: PageRoute;
  view: FleetView | undefined;
  selection: Selection;
}): JSX.Element | null {
  const { chart, route, view, selection } = props;
  const { objects } = selection;
  const [action, setAction] = useState<BulkAction>();
  if (objects.length === 0) return null;

  const matching = view?.matching ?? 0;
  const selectMatching = async (): Promise<void> => {
    try {
      const found = await callApi<SelectedObject[]>(
        `matching?${formatQuery({ ...route.params, kind: chart.kind.id })}`,
      );
      selection.set(objects, false);
      selection.set(found, true);
    } catch (error) {
      notify({ tone: "bad", text: (error as Error).message });
    }
  };
  return (
    <div class="selection" role="group" aria-label="Selected objects">
      <div class="row-line">
        <b>{`${formatNumber(objects.length)} selected`}</b>
        {objects.length < Math.min(matching, MOST_SELECTED) && (
          <button type="button" class="button quiet" onClick={() => void selectMatching()}>
            {matching > MOST_SELECTED ? `Select the first ${MOST_SELECTED}` : `Select all ${matching}`}
          </button>
        )}
        {objects.length === MOST_SELECTED && <span class="muted">That is the limit.</span>}
        <button type="button" class="button quiet push" onClick={() => selection.set(objects, false)}>
          Clear
        </button>
      </div>
      <div class="buttons">
        {chart.outline?.commands.map((command) => (
          <button key={command.name} type="button" class="button command" onClick={() => setAction({ command })}>
            <Icon name="command" />
            {command.name}
          </button>
        ))}
      </div>
      <div class="buttons">
        {[PAUSING.pause, PAUSING.resume].map(({ label, icon, effect }) => (
          <button type="button" class="button" title={effect} onClick={() => setAction({ paused: icon === "pause" })}>
            <Icon name={icon} />
            {label}
          </button>
        ))}
      </div>
      {action && (
        <BulkDialog
          action={action}
          kind={chart.kind}
          objects={objects}
          close={() => setAction(undefined)}
          deselect={(done) => selection.set(done, false)}
        />
      )}
    </div>
  );
}
