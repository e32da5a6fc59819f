import type { JSX } from "preact";
import { nextDeadline } from "../../../src/analysis/describe/countdown.ts";
import { listActiveStates, type OutlineTree } from "../../../src/core/outline/tree.ts";
import { formatExactDuration } from "../../../src/analysis/describe/format-duration.ts";
import { keyOf } from "../../../src/resource/object.ts";
import type { IconName } from "../../chart/icons.tsx";
import type { ObjectRef, SimulatedView } from "../../protocol/simulation.ts";
import { Section } from "../object/overview.tsx";
import { Banner, Icon } from "../components.tsx";
import { JsonForm, MoveButton } from "./move-inputs.tsx";
import { TaskCard } from "./task-card.tsx";

const SPANS = [1000, 60_000, 3_600_000, 86_400_000];

/** The panel of a simulation, with a button or a form for each move that is possible now. */
export function Controls(props: {
  view: SimulatedView;
  tree: OutlineTree | undefined;
  moveCount: number;
  /** Why the last move could not be made. */
  problem: string | undefined;
  undo(this: void): void;
  startOver(this: void): void;
}): JSX.Element {
  const { view, tree, moveCount, problem, undo, startOver } = props;
  const events = tree ? listHandledEvents(tree, view.details.leaves) : [];
  return (
    <>
      <div class="section buttons">
        <button type="button" class="button" disabled={moveCount === 0} onClick={undo}>
          <Icon name="left" /> Undo
        </button>
        <button type="button" class="button" disabled={moveCount === 0} onClick={startOver}>
          <Icon name="again" /> Start over
        </button>
        <span class="muted push">{moveCount === 1 ? "1 move" : `${moveCount} moves`}</span>
      </div>
      {problem && (
        <Banner tone="bad" icon="error" title="That cannot be done.">
          {problem}
        </Banner>
      )}
      {view.refusedExamples.length > 0 && (
        <Banner tone="warn" icon="warning" title="Some examples are left out.">
          {view.refusedExamples.join(" ")}
        </Banner>
      )}
      <Section title="Tasks">
        {view.tasks.map((waiting) => (
          <TaskCard key={waiting.id} waiting={waiting} events={events} />
        ))}
      </Section>
      {!view.gone && (
        <>
          <WorkloadControls view={view} />
          <TimeControls view={view} />
          <ResourceControls view={view} />
          <OtherObjectControls view={view} />
        </>
      )}
    </>
  );
}

function WorkloadControls({ view }: { view: SimulatedView }): JSX.Element {
  return (
    <Section title="Workloads">
      {view.workloads.map(({ of, outcome }) => {
        const name = formatRef(of, view);
        return (
          <li key={name} class="card buttons">
            <MoveButton
              label={`${of.kind === "Job" ? "Complete" : "Bring up"} ${name}`}
              move={{ do: "pods", of, outcome: "up" }}
              icon="done"
              disabled={outcome === "up"}
            />
            <MoveButton
              label={`Fail ${name}`}
              move={{ do: "pods", of, outcome: "fail" }}
              icon="error"
              disabled={outcome === "fail"}
            />
          </li>
        );
      })}
    </Section>
  );
}

function TimeControls({ view: { details, windows, now } }: { view: SimulatedView }): JSX.Element {
  const until = (what: string, at: number, icon: IconName): JSX.Element => {
    const milliseconds = Math.max(0, at - now);
    const label = `Until ${what}, in ${formatExactDuration(milliseconds)}`;
    return <MoveButton key={what} label={label} move={{ do: "wait", milliseconds }} icon={icon} />;
  };
  return (
    <Section title="Time">
      {[
        <li class="card buttons">
          {SPANS.map((milliseconds) => (
            <MoveButton
              key={milliseconds}
              label={`+${formatExactDuration(milliseconds)}`}
              move={{ do: "wait", milliseconds }}
            />
          ))}
          {details.timers.map((timer) => until(timer.id, nextDeadline(timer, now), timer.cron ? "schedule" : "after"))}
          {windows.map(({ pool, opensAt }) => until(`the window of ${pool}`, opensAt, "lock"))}
        </li>,
      ]}
    </Section>
  );
}

function ResourceControls({ view }: { view: SimulatedView }): JSX.Element {
  const { details, deleting, paused, holding, switches } = view;
  return (
    <>
      <Section title="The resource">
        {[
          <li class="card">
            <div class="buttons">
              <MoveButton label="Change it" move={{ do: "touch" }} icon="held" />
              {!deleting && <MoveButton label="Delete it" move={{ do: "delete" }} icon="held" />}
              <MoveButton
                label={paused ? "Unpause" : "Pause"}
                move={{ do: paused ? "resume" : "pause" }}
                icon={paused ? "task" : "pause"}
              />
              {switches.map(({ path, value }) => (
                <MoveButton
                  key={path.join(".")}
                  label={`Set ${path.join(".")} to ${value}`}
                  move={{ do: "set", path, value }}
                />
              ))}
            </div>
            <JsonForm
              title="Its spec"
              action="Save the spec"
              first={details.spec}
              toMove={(spec) => ({ do: "edit", spec })}
            />
          </li>,
        ]}
      </Section>
      <Section title="The controller">
        {[
          <li class="card buttons">
            <MoveButton label="Restart the controller" move={{ do: "restart" }} icon="again" />
            <MoveButton
              label={holding ? "Let cluster-only tasks run" : "Stop at every task"}
              move={{ do: holding ? "release" : "hold" }}
              icon={holding ? "task" : "pause"}
            />
          </li>,
        ]}
      </Section>
    </>
  );
}

function OtherObjectControls({ view }: { view: SimulatedView }): JSX.Element {
  const { removable, drafts } = view;
  const card = (
    <li class="card">
      <div class="buttons">
        {removable.map((object) => {
          const label = `Remove ${formatRef(object, view)}`;
          return <MoveButton key={label} label={label} move={{ do: "remove", object }} icon="minus" />;
        })}
      </div>
      {drafts.map((draft) => (
        <JsonForm
          key={`${draft.apiVersion} ${draft.kind}`}
          title={`${/^[AEIO]/.test(draft.kind) ? "An" : "A"} ${draft.kind}`}
          action={`Put the ${draft.kind}`}
          first={draft}
          toMove={(object) => ({ do: "put", object })}
        />
      ))}
    </li>
  );
  return <Section title="Other objects">{removable.length + drafts.length > 0 ? [card] : []}</Section>;
}

/** Names an object. Its namespace is left out if it is that of the simulated one. */
function formatRef(ref: ObjectRef, { details }: SimulatedView): string {
  return `${ref.kind} ${ref.namespace === details.namespace ? ref.name : keyOf(ref)}`;
}

/** Lists the events that the active states handle, other than commands and those of the runtime. */
function listHandledEvents(tree: OutlineTree, leaves: string[]): string[] {
  const handled = listActiveStates(tree, leaves).flatMap(({ transitions = [] }) =>
    transitions.flatMap(({ on, name = "" }) =>
      on === "event" && !/^(resource|dependents)\.|\*$/.test(name) ? name : [],
    ),
  );
  return [...new Set(handled)].filter((type) => !tree.outline.commands.some(({ name }) => name === type));
}
