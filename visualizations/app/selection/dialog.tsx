import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { OutlineCommand } from "../../../src/core/outline/format.ts";
import { listReviews } from "../../../src/core/outline/pins.ts";
import type { Decision } from "../../../src/remote/send.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";
import type { ReviewedObject, SelectedObject, SelectionRequest } from "../../protocol/selection.ts";
import type { CommandRequest, KindEntry } from "../../protocol/views.ts";
import { callApi } from "../api.ts";
import { Banner, formatCount, formatNumber, Icon } from "../components.tsx";
import { listFields, readCommandData } from "../object/fields.ts";
import { Input } from "../object/form.tsx";
import { PAUSING, requestPause } from "../object/pause-button.tsx";
import { useLoadedReviews } from "../object/review.tsx";
import { type BulkRequest, type Outcome, summarizeOutcomes, useBulkRun } from "./bulk-run.ts";
import { Target } from "./target.tsx";

/** Each text may be long, and is meant to be read. */
const MOST_REVIEWS = 20;

export type BulkAction = { command: OutlineCommand; paused?: undefined } | { command?: undefined; paused: boolean };

/**
 * Confirms one action for all selected objects, and then shows the outcome for each. A command is pinned to each
 * object as the dialog shows it, so one that has changed since refuses the command.
 */
export function BulkDialog(props: {
  action: BulkAction;
  kind: KindEntry;
  objects: SelectedObject[];
  close(this: void): void;
  /** Is called on closing, with the objects for which the action is done. The others stay selected for another try. */
  deselect(this: void, objects: SelectedObject[]): void;
}): JSX.Element {
  const { action, kind, objects, close, deselect } = props;
  const { command } = action;
  const pausing = PAUSING[action.paused ? "pause" : "resume"];
  const title = command?.name ?? pausing.label;
  const dialog = useRef<HTMLDialogElement>(null);
  const leave = useRef<HTMLButtonElement>(null);
  const [reviewed, setReviewed] = useState<ReviewedObject[]>();
  const [problem, setProblem] = useState<string>();
  const run = useBulkRun(title);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  useEffect(() => {
    const request: SelectionRequest = { kind: kind.id, objects, command: command?.name };
    callApi<ReviewedObject[]>("selection", request).then(setReviewed, (error: Error) => setProblem(error.message));
  }, []);

  const eligible = reviewed?.filter(({ obstacle }) => obstacle === undefined) ?? [];
  const skipped = reviewed?.filter(({ obstacle }) => obstacle !== undefined) ?? [];
  const toRead = eligible.flatMap(({ uid, details }) =>
    command && details ? listReviews([command], details).map((review) => ({ uid, review })) : [],
  );
  const isTooMuch = toRead.length > MOST_REVIEWS;
  const reviews = useLoadedReviews(isTooMuch ? [] : toRead.map(({ review }) => review));
  const isBlocked = eligible.length === 0 || isTooMuch || reviews.some(({ whole }) => !whole);
  const sample = eligible[0]?.details;

  const submit = (form: HTMLFormElement): void => {
    if (isBlocked) return;
    try {
      const entered = new FormData(form);
      const requests = eligible.map((object) => prepareRequest(kind.id, action, object, entered));
      setProblem(undefined);
      // The button that sends is about to go, and the focus must not go with it.
      leave.current?.focus();
      void run.start(requests);
    } catch (error) {
      setProblem((error as Error).message);
    }
  };
  const finish = (): void => {
    deselect(eligible.filter(({ uid }) => run.outcomes.get(uid)?.is === "done"));
    close();
  };
  const findOutcome = ({ uid, obstacle }: ReviewedObject): Outcome | undefined =>
    obstacle === undefined ? run.outcomes.get(uid) : { is: "unsent", text: obstacle };

  return (
    <dialog ref={dialog} class="wide bulk" aria-labelledby="bulk-title" onClose={finish}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          submit(event.currentTarget);
        }}
      >
        <div class="dialog-head">
          <h2 id="bulk-title">
            <Icon name={command ? "command" : pausing.icon} />
            {title} <span class="muted">{`${kind.kind}, ${formatNumber(objects.length)} selected`}</span>
          </h2>
          <p>{command ? command.description : pausing.effect}</p>
          {command && <p class="muted">An object refuses it if its generation is no longer the one shown here.</p>}
        </div>
        <ul class="bulk-objects" tabindex={0} aria-label="Objects" aria-busy={!reviewed && !problem}>
          {!reviewed && !problem && <li class="muted">Loading…</li>}
          {[...eligible, ...skipped].map((object) => (
            <Target
              key={object.uid}
              object={object}
              command={command}
              outcome={findOutcome(object)}
              reviews={run.phase === "ready" ? reviews.filter((_, index) => toRead[index]?.uid === object.uid) : []}
            />
          ))}
        </ul>
        {command && sample && run.phase === "ready" && (
          <div class="fields">
            {listFields(command).map(
              (field, index) => field.pin === undefined && <Input field={field} index={index} details={sample} />,
            )}
          </div>
        )}
        {isTooMuch && (
          <Banner tone="warn" icon="warning" title={`There are ${formatNumber(toRead.length)} texts to read first.`}>
            {`At most ${MOST_REVIEWS} are shown at once. Select fewer objects.`}
          </Banner>
        )}
        {problem && (
          <Banner tone="bad" icon="error" title="Nothing was sent.">
            {problem}
          </Banner>
        )}
        <div class="dialog-foot">
          <span class="muted" role="status">
            {run.phase === "running" && "Sending… "}
            {summarizeOutcomes(
              (run.phase === "ready" ? [] : (reviewed ?? [])).flatMap((one) => findOutcome(one) ?? []),
            )}
            {run.phase === "ready" &&
              skipped.length > 0 &&
              `${formatCount(skipped.length, "object")} will be left out.`}
          </span>
          <button
            ref={leave}
            type="button"
            class="button push"
            onClick={run.phase === "running" ? run.stop : () => dialog.current?.close()}
          >
            {{ ready: "Cancel", running: "Stop sending", ended: "Close" }[run.phase]}
          </button>
          {run.phase === "ready" && (
            <button type="submit" class="button primary" aria-disabled={isBlocked}>
              {`${command ? `Send ${title} to` : action.paused ? "Pause" : "Resume"} ${formatCount(eligible.length, "object")}`}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

/** Throws if the form cannot be read, so that nothing is sent to any object. */
function prepareRequest(kind: string, action: BulkAction, object: ReviewedObject, entered: FormData): BulkRequest {
  const { command, paused } = action;
  if (!command) {
    const done: Outcome = { is: "done", text: paused ? "It is paused." : "It is resumed." };
    return { object, send: () => requestPause(kind, object, paused).then(() => done) };
  }
  const { name, namespace, uid } = object;
  const details = object.details as ObjectDetails;
  const data = readCommandData(command, entered, details);
  const request: CommandRequest = {
    kind,
    name,
    namespace,
    uid,
    ifGeneration: details.generation,
    type: command.name,
    data,
  };
  const send = async (): Promise<Outcome> => {
    const { outcome, reason = "", state } = await callApi<Decision>("command", request);
    return outcome === "refused" ? { is: "refused", text: reason } : { is: "done", text: `It went on in ${state}.` };
  };
  return { object, send };
}
