import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Decision } from "../../../src/remote/send.ts";
import { keyOf } from "../../../src/resource/object.ts";
import type { CommandRequest, ObjectView } from "../../protocol.ts";
import { useNow } from "../hooks.ts";
import { Empty, Icon, Unavailable } from "../parts.tsx";
import { amended, currentRoute, go, hrefOf, type Route } from "../route.ts";
import { ask, type Chart } from "../server.ts";
import type { Send } from "./command-dialog.tsx";
import { ObjectPage } from "./page.tsx";
import { merged, type Step, stepsOf } from "./timeline.tsx";

const TOAST_LIFE = 8000;

/** An object of the cluster. */
export function LivePage(props: {
  chart: Chart;
  route: Route;
  view: ObjectView | undefined;
  readOnly: boolean;
}): JSX.Element {
  const { chart, route, view, readOnly } = props;
  const { id: kind } = chart.kind;
  const now = useNow();
  const known = useRef<{ uid?: string; key?: string; steps: Step[] }>({ steps: [] });
  const [toast, setToast] = useState<{ text: string; accepted: boolean }>();
  useEffect(() => {
    const timer = setTimeout(() => setToast(undefined), TOAST_LIFE);
    return () => clearTimeout(timer);
  }, [toast]);

  const key = route.object && keyOf(route.object);
  const subject = view?.subject;
  const orphaned = useOrphanedDialog(route, view);
  useEffect(() => {
    if (!orphaned) return;
    setToast({ text: `${key} was deleted, so the dialog for ${route.params.command} was closed.`, accepted: false });
    go(amended(currentRoute(), { command: undefined }), "replace");
  }, [orphaned]);
  if (!view || (!subject && view.access.is !== "live")) {
    return <Unavailable access={view?.access ?? { is: "loading" }} />;
  }
  if (!subject) {
    return (
      <Empty
        icon="held"
        title={
          known.current.key === key
            ? `${chart.kind.kind} ${key} has been deleted`
            : `There is no ${chart.kind.kind} ${key}`
        }
      >
        It appears here if it is created. <a href={hrefOf({ kind, params: {} })}>Show every {chart.kind.kind}</a>
      </Empty>
    );
  }
  const earlier = known.current.uid === subject.uid ? known.current.steps : [];
  known.current = { uid: subject.uid, key, steps: merged(earlier, stepsOf(subject.timeline)) };

  const send: Send = async (type, data, { name, namespace, uid, generation }) => {
    const request: CommandRequest = { kind, name, namespace, uid, ifGeneration: generation, type, data };
    try {
      const { outcome, reason, state } = await ask<Decision>("command", request);
      if (outcome === "refused") throw new Error(reason);
      setToast({ text: `${name} accepted ${type}, and went on in ${state}.`, accepted: true });
    } catch (error) {
      // The dialog tells of it, unless that has been closed meanwhile.
      if (!document.querySelector("dialog")) setToast({ text: (error as Error).message, accepted: false });
      throw error;
    }
  };
  const crumbs = (
    <span class="crumbs">
      <a href={hrefOf({ kind, params: {} })}>{chart.kind.kind}</a>
      {subject.namespace && (
        <a href={hrefOf({ kind, params: { namespace: subject.namespace } })}>{subject.namespace}</a>
      )}
    </span>
  );

  return (
    <>
      <ObjectPage
        key={subject.uid}
        {...{ chart, view, subject, now, crumbs }}
        route={orphaned ? amended(route, { command: undefined }) : route}
        steps={known.current.steps}
        send={readOnly ? undefined : send}
      />
      <div class="toasts" role="status">
        {toast && (
          <p class={`toast ${toast.accepted ? "good" : "bad"}`}>
            <Icon name={toast.accepted ? "done" : "error"} />
            {toast.text}
          </p>
        )}
      </div>
    </>
  );
}

/** Whether the URL still asks for a dialog that was opened for an object that has since been deleted, or made anew. */
function useOrphanedDialog({ object, params }: Route, view: ObjectView | undefined): boolean {
  const opened = useRef<{ key: string; uid: string }>(undefined);
  const key = object && params.command !== undefined ? keyOf(object) : undefined;
  const uid = view?.subject?.uid;
  if (opened.current?.key !== key) opened.current = undefined;
  if (key !== undefined && uid !== undefined) opened.current ??= { key, uid };
  const isKnown = uid !== undefined || view?.access.is === "live";
  return opened.current !== undefined && isKnown && opened.current.uid !== uid;
}
