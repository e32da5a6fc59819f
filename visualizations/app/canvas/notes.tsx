import type { JSX } from "preact";
import { findChartState, type OutlineTree } from "../../../src/core/outline/tree.ts";
import { Icon } from "../components.tsx";
import { WaysOut } from "../fleet/state-details.tsx";
import type { ChartFinding } from "../../protocol/diagnostics.ts";
import { locateFinding, type StateMark } from "./marks.ts";

// What the canvas shows over the chart, as HTML.

/** Marks that objects are in no state of the chart: those of a fleet by their `mark`, or else the one that is shown. */
export function NoStateMarker({ mark }: { mark: StateMark | undefined }): JSX.Element {
  const title = "No checkpoint names a state of this chart, as before a controller has first reconciled an object.";
  if (!mark) {
    return (
      <p class="no-state" title={title}>
        In no state
      </p>
    );
  }
  return (
    <a class={`no-state ${mark.class}`} href={mark.href} title={title}>
      In no state: <b>{mark.words}</b>
    </a>
  );
}

function Findings({ findings }: { findings: readonly ChartFinding[] }): JSX.Element {
  return (
    <ul class="findings">
      {findings.map((finding) => (
        <li>
          <b>{locateFinding(finding) || "The chart"}</b> <span class="muted">{finding.rule}</span>
          <p>{finding.problem}</p>
          <p class="muted">{finding.fix}</p>
        </li>
      ))}
    </ul>
  );
}

interface SelectionProps {
  tree: OutlineTree;
  path: string;
  findings: readonly ChartFinding[];
  /** Absent if the view has selected the state, and so describes it itself. */
  close: (() => void) | undefined;
}

/** Describes the selected state below the chart. */
export function Selection({ tree, path, findings, close }: SelectionProps): JSX.Element | null {
  const found = close && findChartState(tree, path);
  if (!found && findings.length === 0) return null;
  return (
    <section class="selection state-details" aria-label="Selected state" tabindex={0}>
      {found && (
        <header>
          <b>{path || "The whole machine"}</b>
          <button type="button" aria-label="Clear the selection" title="Clear the selection (Esc)" onClick={close}>
            <Icon name="close" />
          </button>
        </header>
      )}
      {findings.length > 0 && <Findings findings={findings} />}
      {found && <WaysOut tree={found[0]} state={found[1]} />}
    </section>
  );
}
