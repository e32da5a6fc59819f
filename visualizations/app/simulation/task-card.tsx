import type { JSX } from "preact";
import type { WaitingTask } from "../../protocol/simulation.ts";
import { Icon } from "../components.tsx";
import { JsonForm, MoveButton, MoveForm } from "./move-inputs.tsx";

const FAILURES = ["Error", "TerminalError", "Interrupted", "Superseded"] as const;

/** The answers that a waiting task can be given. `events` are offered for a callback that has no examples. */
export function TaskCard({ waiting, events }: { waiting: WaitingTask; events: string[] }): JSX.Element {
  const { id: task, name, emits, examples, mayRun } = waiting;
  const isBare = examples.length === 0;
  return (
    <li class="card" aria-label={name}>
      <b class="row-line">
        <Icon name={emits ? "stream" : "task"} />
        {task}
      </b>
      <div class="buttons">
        {mayRun && <MoveButton label="Run it" move={{ do: "run", task }} icon="task" />}
        {examples.map((example) =>
          emits ? (
            <MoveButton key={example} label={`Send: ${example}`} move={{ do: "emit", task, example }} icon="event" />
          ) : (
            <MoveButton key={example} label={`Result: ${example}`} move={{ do: "finish", task, example }} icon="done" />
          ),
        )}
        {isBare && !mayRun && emits !== "events" && (
          <MoveButton label="Finish" move={{ do: "finish", task }} icon="done" />
        )}
        {isBare &&
          emits === "events" &&
          events.map((type) => (
            <MoveButton key={type} label={type} move={{ do: "emit", task, value: { type } }} icon="event" />
          ))}
        <MoveButton label="Throw" move={{ do: "fail", task, message: "A simulated failure." }} icon="error" />
      </div>
      {emits === "events" && (
        <JsonForm
          title="An event of your own"
          action="Send the event"
          first={{ type: "" }}
          toMove={(value) => ({ do: "emit", task, value })}
        />
      )}
      {emits === "snapshots" && (
        <JsonForm
          title="A value"
          action="Emit the value"
          first={{}}
          toMove={(value) => ({ do: "emit", task, value })}
        />
      )}
      {emits === undefined && (
        <JsonForm
          title="A result of your own"
          action="Finish with this"
          first={{}}
          toMove={(output) => ({ do: "finish", task, output })}
        />
      )}
      <MoveForm
        title="An error of your own"
        action="Throw this"
        toMove={(form) => ({
          do: "fail",
          task,
          message: form.get("message") as string,
          as: (form.get("as") || undefined) as never,
        })}
      >
        <select name="as" aria-label="Class of the error">
          {FAILURES.map((failure) => (
            <option value={failure === "Error" ? "" : failure}>{failure}</option>
          ))}
        </select>
        <input name="message" aria-label="Message of the error" placeholder="Its message" required />
      </MoveForm>
    </li>
  );
}
