import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { PauseRequest, SelectedObject } from "../../protocol/selection.ts";
import type { ObjectView } from "../../protocol/views.ts";
import { callApi } from "../api.ts";
import { Icon } from "../components.tsx";
import { notify } from "../notices.tsx";

/** A controller may have commands named Pause and Resume, so these labels say more than that. */
export const PAUSING = {
  pause: {
    label: "Pause reconciling",
    icon: "pause",
    effect: "Running tasks finish. Nothing else happens, not even deletion.",
  },
  resume: {
    label: "Resume reconciling",
    icon: "task",
    effect: "The controller takes up all that has waited, a deletion too.",
  },
} as const;

export async function requestPause(
  kind: string,
  { name, namespace, uid }: SelectedObject,
  paused: boolean,
): Promise<void> {
  const request: PauseRequest = { kind, name, namespace, uid, paused };
  await callApi("pause", request);
}

export function PauseButton(props: {
  kind: string;
  object: SelectedObject;
  pause: NonNullable<ObjectView["pause"]>;
}): JSX.Element {
  const { kind, object, pause } = props;
  const { isPaused, forbidden } = pause;
  const { label, icon, effect } = PAUSING[isPaused ? "resume" : "pause"];
  const [isSending, setSending] = useState(false);
  const toggle = async (): Promise<void> => {
    if (forbidden !== undefined || isSending) return;
    setSending(true);
    try {
      await requestPause(kind, object, !isPaused);
    } catch (error) {
      const text = `${object.name} was not ${isPaused ? "resumed" : "paused"}. ${(error as Error).message}`;
      notify({ tone: "bad", text, stays: true });
    }
    setSending(false);
  };
  return (
    <button
      type="button"
      class="button"
      aria-disabled={forbidden !== undefined}
      aria-busy={isSending}
      title={forbidden ?? effect}
      // The second click of a double click would undo the first.
      onClick={({ detail }) => detail < 2 && void toggle()}
    >
      <Icon name={icon} />
      {label}
    </button>
  );
}
