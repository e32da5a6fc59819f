import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { nextDeadline } from "../../../src/analysis/describe/countdown.ts";
import { listActiveStates, type OutlineTree } from "../../../src/core/outline/tree.ts";
import { formatExactDuration } from "../../../src/analysis/describe/format-duration.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { IconName } from "../../chart/icons.tsx";
import type { SimulationMove, SimulatedView } from "../../protocol/simulation.ts";
import { parseJsonInput } from "../object/fields.ts";
import { Section } from "../object/overview.tsx";
import { Banner, Icon } from "../components.tsx";

const SPANS = [1000, 60_000, 3_600_000, 86_400_000];
const FAILURES = ["Error", "TerminalError", "Interrupted", "Superseded"] as const;

/** The panel of a simulation, with a button or a form for each move that is possible now. */
export function Controls(props: {
  view: SimulatedView;
  tree: OutlineTree | undefined;
  moves: SimulationMove[];
  make(this: void, move: SimulationMove): Promise<void>;
  show(this: void, moves: SimulationMove[]): void;
}): JSX.Element {
  const { view, tree, moves, make, show } = props;
  const { details, running, awaitedPermits, now, gone, deleting } = view;
  const [problem, setProblem] = useState<string>();
  const attempt = (move: () => SimulationMove): void => {
    setProblem(undefined);
    (async () => make(move()))().catch((error: Error) => setProblem(error.message));
  };
  const button = (label: string, move: SimulationMove, icon?: IconName): JSX.Element => (
    <button type="button" class="button" onClick={() => attempt(() => move)}>
      {icon && <Icon name={icon} />}
      {label}
    </button>
  );
  const editor = (
    title: string,
    action: string,
    move: (form: FormData) => SimulationMove,
    inputs: ComponentChildren,
  ): JSX.Element => (
    <details>
      <summary>{title}</summary>
      <form
        class="editor"
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          attempt(() => move(form));
        }}
      >
        {inputs}
        <button type="submit" class="button">
          {action}
        </button>
      </form>
    </details>
  );
  const json = (
    label: string,
    action: string,
    first: unknown,
    move: (value: unknown) => SimulationMove,
  ): JSX.Element => {
    const text = formatJson(first);
    const input = (
      <textarea
        key={text}
        name="json"
        class="mono"
        aria-label={label}
        rows={Math.min(12, text.split("\n").length + 1)}
        spellcheck={false}
        defaultValue={text}
      />
    );
    return editor(`${label}…`, action, (form) => move(parseJsonInput(form.get("json") as string, label)), input);
  };
  const paused = details.health === "paused";
  const outline = tree?.outline;
  const handled = (tree ? listActiveStates(tree, details.leaves) : []).flatMap(({ transitions = [] }) =>
    transitions.flatMap(({ on, name = "" }) =>
      on === "event" && !/^(resource|dependents)\.|\*$/.test(name) ? name : [],
    ),
  );
  const events = [...new Set(handled)].filter((type) => !outline?.commands.some(({ name }) => name === type));
  const kinds = [...(outline?.owns ?? []), ...(outline?.watches ?? [])];

  return (
    <>
      <div class="section buttons">
        <button type="button" class="button" disabled={moves.length === 0} onClick={() => show(moves.slice(0, -1))}>
          <Icon name="left" /> Undo
        </button>
        <button type="button" class="button" disabled={moves.length === 0} onClick={() => show([])}>
          <Icon name="again" /> Start over
        </button>
        <span class="muted push">{moves.length === 1 ? "1 move" : `${moves.length} moves`}</span>
      </div>
      {problem && (
        <Banner tone="bad" icon="error" title="That cannot be done.">
          {problem}
        </Banner>
      )}
      <Section title="Permits">
        {awaitedPermits.map(({ id: task, pool }) => (
          <li key={task} class="card buttons">
            {button(`Grant ${pool}`, { do: "finish", task }, "lock")}
          </li>
        ))}
      </Section>
      <Section title="Tasks">
        {running.map(({ id: task, name, emits, examples }) => (
          <li key={task} class="card" aria-label={name}>
            <b class="row-line">
              <Icon name={emits ? "stream" : "task"} />
              {task}
            </b>
            <div class="buttons">
              {examples.map((example) => button(`Result: ${example}`, { do: "finish", task, example }, "done"))}
              {examples.length === 0 && !emits && button("Finish", { do: "finish", task }, "done")}
              {emits === "events" && events.map((type) => button(type, { do: "emit", task, value: { type } }, "event"))}
              {button("Throw", { do: "fail", task, message: "A simulated failure." }, "error")}
            </div>
            {emits === "events" &&
              json("An event of your own", "Send the event", { type: "" }, (value) => ({ do: "emit", task, value }))}
            {emits === "snapshots" && json("A value", "Emit the value", {}, (value) => ({ do: "emit", task, value }))}
            {emits !== "events" &&
              json("A result of your own", "Finish with this", {}, (output) => ({ do: "finish", task, output }))}
            {editor(
              "An error of your own…",
              "Throw this",
              (form) => ({
                do: "fail",
                task,
                message: form.get("message") as string,
                as: (form.get("as") || undefined) as never,
              }),
              <>
                <select name="as" aria-label="Class of the error">
                  {FAILURES.map((failure) => (
                    <option value={failure === "Error" ? "" : failure}>{failure}</option>
                  ))}
                </select>
                <input name="message" aria-label="Message of the error" placeholder="Its message" required />
              </>,
            )}
          </li>
        ))}
      </Section>
      {!gone && (
        <>
          <Section title="Time">
            {[
              <li class="card buttons">
                {details.timers.map((timer) => {
                  const milliseconds = Math.max(0, nextDeadline(timer, now) - now);
                  return button(
                    `Until ${timer.id}, in ${formatExactDuration(milliseconds)}`,
                    { do: "wait", milliseconds },
                    timer.cron ? "schedule" : "after",
                  );
                })}
                {SPANS.map((milliseconds) =>
                  button(`+${formatExactDuration(milliseconds)}`, { do: "wait", milliseconds }),
                )}
              </li>,
            ]}
          </Section>
          <Section title="The resource">
            {[
              <li class="card">
                <div class="buttons">
                  {button("Change it", { do: "edit", spec: details.spec }, "held")}
                  {!deleting && button("Delete it", { do: "delete" }, "held")}
                  {button(paused ? "Unpause" : "Pause", { do: paused ? "resume" : "pause" }, paused ? "task" : "pause")}
                  {button("Restart the controller", { do: "restart" }, "again")}
                </div>
                {json("Its spec", "Save the spec", details.spec, (spec) => ({ do: "edit", spec }))}
              </li>,
            ]}
          </Section>
          <Section title="Dependents">
            {[
              <li class="card">
                <div class="buttons">
                  {button("A dependent changes", { do: "poke" }, "held")}
                  {view.dependents.flatMap(({ kind, objects }) =>
                    objects.map(({ name }) => button(`Remove ${kind} ${name}`, { do: "remove", kind, name }, "minus")),
                  )}
                </div>
                {kinds.map((kind) =>
                  json(
                    `A ${kind.kind}`,
                    `Put the ${kind.kind}`,
                    { ...kind, metadata: { name: details.name } },
                    (object) => ({ do: "put", object }),
                  ),
                )}
              </li>,
            ]}
          </Section>
        </>
      )}
    </>
  );
}

/** Writes JSON with one member on each line. `JSON.stringify` could indent too, but it throws on a `bigint`. */
function formatJson(value: unknown): string {
  if (typeof value !== "object" || value === null || Object.keys(value).length === 0) return stringifyJson(value);
  const isList = Array.isArray(value);
  const members = Object.entries(value).map(
    ([key, member]) => (isList ? "" : `${stringifyJson(key)}: `) + formatJson(member),
  );
  const body = members.join(",\n").replaceAll("\n", "\n  ");
  return isList ? `[\n  ${body}\n]` : `{\n  ${body}\n}`;
}
