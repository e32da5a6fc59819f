import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { OutlineCommand } from "../../../src/core/outline/format.ts";
import { listReviews, valueAt } from "../../../src/core/outline/pins.ts";
import { keyOf } from "../../../src/resource/object.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";
import { Banner, Icon } from "../components.tsx";
import { readCommandData, listFields } from "./fields.ts";
import { Input } from "./form.tsx";
import { ReviewText, useLoadedReviews } from "./review.tsx";

/** Sends a command for the object as it was `seen`. Throws the reason unless it is accepted. */
export type SendCommand = (type: string, data: unknown, seen: ObjectDetails) => Promise<void>;

/**
 * The dialog that confirms a command. It keeps showing the object as it was when the dialog opened, so that the user
 * confirms what they have read. If the object changes meanwhile, they must look at it again.
 */
export function CommandDialog(props: {
  command: OutlineCommand;
  kind: string;
  details: ObjectDetails;
  send: SendCommand;
  close(this: void): void;
}): JSX.Element {
  const { command, kind, details, send, close } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const [seen, setSeen] = useState(details);
  const [sending, setSending] = useState(false);
  const [problem, setProblem] = useState<string>();
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const fields = listFields(command);
  const reviews = useLoadedReviews(listReviews([command], seen));
  const findOffer = ({ commands }: ObjectDetails): unknown => commands?.find(({ name }) => name === command.name);
  const fingerprint = (one: ObjectDetails): string =>
    stringifyJson([one.uid, one.generation, findOffer(one), fields.map(({ pin }) => pin && valueAt(one, pin))]);
  const outdated = !sending && fingerprint(seen) !== fingerprint(details);
  const blocked = sending || outdated || reviews.some(({ whole }) => !whole);

  const submit = async (form: HTMLFormElement): Promise<void> => {
    if (blocked) return;
    setProblem(undefined);
    setSending(true);
    try {
      await send(command.name, readCommandData(command, new FormData(form), seen), seen);
      dialog.current?.close();
    } catch (error) {
      setProblem((error as Error).message);
      setSending(false);
    }
  };

  return (
    <dialog ref={dialog} class={reviews.length > 0 ? "wide" : ""} aria-labelledby="command-title" onClose={close}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget);
        }}
      >
        <div class="dialog-head">
          <h2 id="command-title">
            <Icon name="command" />
            {command.name} <span class="muted">{`${kind} ${keyOf(seen)}`}</span>
          </h2>
          {command.description && <p>{command.description}</p>}
          <p class="muted">
            {`It is in ${seen.leaves.join(", ")}${seen.generation ? `, at generation ${seen.generation}` : ""}. `}
            {seen.message}
          </p>
        </div>
        {reviews.map((review) => (
          <ReviewText {...review} />
        ))}
        <div class="fields">
          {fields.map((field, index) => (
            <Input field={field} index={index} details={seen} />
          ))}
        </div>
        {outdated && (
          <Banner tone="warn" icon="warning" title="It has changed while you were reading.">
            <button type="button" class="button" onClick={() => setSeen(details)}>
              Show it as it is now
            </button>
          </Banner>
        )}
        {problem && (
          <Banner tone="bad" icon="error" title={`${command.name} was not carried out.`}>
            {problem}
          </Banner>
        )}
        <div class="dialog-foot">
          <span class="muted" role="status">
            {sending && "Waiting for the controller to decide…"}
          </span>
          <button type="button" class="button push" onClick={() => dialog.current?.close()}>
            {sending ? "Close" : "Cancel"}
          </button>
          <button type="submit" class="button primary" aria-disabled={blocked}>
            Send {command.name}
          </button>
        </div>
      </form>
    </dialog>
  );
}
