import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { Decision } from "../../../src/remote/send.ts";
import { keyOf } from "../../../src/resource/object.ts";
import type { CommandRequest, ObjectView } from "../../protocol/views.ts";
import { useNow } from "../hooks.ts";
import { Empty, Unavailable } from "../components.tsx";
import { withParams, currentRoute, navigate, formatHref, keepNamespace, type PageRoute } from "../route.ts";
import { callApi, type LoadedChart } from "../api.ts";
import { notify } from "../notices.tsx";
import type { SendCommand } from "./command-dialog.tsx";
import { ObjectPage } from "./page.tsx";
import { mergeSteps, type TimelineStep, toSteps } from "./timeline.tsx";

/** Shows an object of the cluster as it changes, and sends its commands. */
export function LivePage(props: {
  chart: LoadedChart;
  route: PageRoute;
  view: ObjectView | undefined;
  readOnly: boolean;
}): JSX.Element {
  const { chart, route, view, readOnly } = props;
  const { id: kind } = chart.kind;
  const now = useNow();
  const known = useRef<{ uid?: string; key?: string; steps: TimelineStep[] }>({ steps: [] });

  const key = route.object && keyOf(route.object);
  const details = view?.details;
  const orphaned = useOrphanedDialog(route, view);
  useEffect(() => {
    if (!orphaned) return;
    notify({ tone: "bad", text: `${key} was deleted, so the dialog for ${route.params.command} was closed.` });
    navigate(withParams(currentRoute(), { command: undefined }), "replace");
  }, [orphaned]);
  if (!view || (!details && view.access.is !== "live")) {
    return <Unavailable access={view?.access ?? { is: "loading" }} />;
  }
  if (!details) {
    return (
      <Empty
        icon="held"
        title={
          known.current.key === key
            ? `${chart.kind.kind} ${key} has been deleted`
            : `There is no ${chart.kind.kind} ${key}`
        }
      >
        It appears here if it is created. <a href={formatHref({ kind, params: {} })}>Show every {chart.kind.kind}</a>
      </Empty>
    );
  }
  const earlier = known.current.uid === details.uid ? known.current.steps : [];
  known.current = { uid: details.uid, key, steps: mergeSteps(earlier, toSteps(details.timeline)) };

  const send: SendCommand = async (type, data, { name, namespace, uid, generation }) => {
    const request: CommandRequest = { kind, name, namespace, uid, ifGeneration: generation, type, data };
    const { outcome, reason, state } = await callApi<Decision>("command", request);
    if (outcome === "refused") throw new Error(reason);
    notify({ tone: "good", text: `${name} accepted ${type}, and went on in ${state}.` });
  };
  const crumbs = (
    <span class="crumbs">
      <a href={formatHref({ kind, params: keepNamespace(route) })}>{chart.kind.kind}</a>
      {details.namespace && (
        <a href={formatHref({ kind, params: { namespace: details.namespace } })}>{details.namespace}</a>
      )}
    </span>
  );

  return (
    <ObjectPage
      key={details.uid}
      {...{ chart, view, details, now, crumbs }}
      route={orphaned ? withParams(route, { command: undefined }) : route}
      steps={known.current.steps}
      send={readOnly ? undefined : send}
    />
  );
}

/** Whether the URL still asks for a dialog that was opened for an object that has since been deleted, or made anew. */
function useOrphanedDialog({ object, params }: PageRoute, view: ObjectView | undefined): boolean {
  const opened = useRef<{ key: string; uid: string }>(undefined);
  const key = object && params.command !== undefined ? keyOf(object) : undefined;
  const uid = view?.details?.uid;
  if (opened.current?.key !== key) opened.current = undefined;
  if (key !== undefined && uid !== undefined) opened.current ??= { key, uid };
  const isKnown = uid !== undefined || view?.access.is === "live";
  return opened.current !== undefined && isKnown && opened.current.uid !== uid;
}
