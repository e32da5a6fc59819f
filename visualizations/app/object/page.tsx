import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { CommandOffer } from "../../../src/analysis/describe/explain.ts";
import { listActiveStates, toChartPath } from "../../../src/core/outline/tree.ts";
import type { ObjectView } from "../../protocol/views.ts";
import type { ObjectDetails } from "../../protocol/object-details.ts";
import { Canvas, type StateMark } from "../canvas.tsx";
import { readOperandStates } from "../canvas/operand-state.tsx";
import { Age, HEALTHS, HealthTag, Icon, Stale, Tag } from "../components.tsx";
import { withParams, currentRoute, navigate, type PageRoute } from "../route.ts";
import type { LoadedChart } from "../api.ts";
import { notify } from "../notices.tsx";
import { CommandDialog, type SendCommand } from "./command-dialog.tsx";
import { Panel, type Tab } from "./panel.tsx";
import { PauseButton } from "./pause-button.tsx";
import { splitLeaves, findTakenTransitions } from "./taken-transitions.ts";
import { type TimelineStep, Timeline } from "./timeline.tsx";

interface ObjectProps {
  chart: LoadedChart;
  route: PageRoute;
  view: ObjectView;
  details: ObjectDetails;
  steps: TimelineStep[];
  now: number;
  /** The breadcrumbs before the object's name. */
  crumbs: ComponentChildren;
  /** Absent if no command may be sent. */
  send: SendCommand | undefined;
  controls?: Tab;
}

/** Shows one object on its chart, whether it is in a cluster or in a simulation. */
export function ObjectPage({
  chart,
  route,
  view,
  details,
  steps,
  now,
  crumbs,
  send,
  controls,
}: ObjectProps): JSX.Element {
  const { tree, outline } = chart;
  const { name, leaves: present, since, health, why, message, commands = [] } = details;
  const shown = steps.find(({ id }) => id === route.params.step);
  const leaves = shown ? splitLeaves(shown.to) : present;
  const last =
    shown ?? steps.findLast(({ to, stayed }) => !stayed && splitLeaves(to).sort().join() === present.toSorted().join());
  const active = new Set(tree && listActiveStates(tree, leaves).map(({ path }) => path));
  const left = splitLeaves(last?.from);
  const troubled = !shown && ["warn", "bad"].includes(HEALTHS[health].tone);
  // History has no transitions of child machines, so those are marked only in the present.
  const childCounts = new Map<string, number>();
  for (const group of shown ? [] : details.machines.filter(({ ended }) => !ended)) {
    for (const path of group.leaves.map((leaf) => toChartPath(group, leaf))) {
      childCounts.set(path, (childCounts.get(path) ?? 0) + group.count);
    }
  }

  const getMark = (path: string): StateMark => {
    if (leaves.includes(path)) {
      return {
        class: `active${troubled ? " troubled" : ""}`,
        words: shown ? "active at this step" : "active",
        badges: [{ text: shown ? "then" : troubled ? HEALTHS[health].label.toLowerCase() : "now", troubled }],
      };
    }
    const count = childCounts.get(path);
    if (count !== undefined) {
      const words = count > 1 ? `active in ${count} child machines` : "active";
      return { class: "active", words, badges: [{ text: count > 1 ? String(count) : "now", troubled: false }] };
    }
    if (active.has(path) && path !== "") return { class: "around", words: "active" };
    return left.includes(path) ? { class: "left", words: "the state before" } : { class: "", words: "" };
  };
  const findProhibition = (command: string): string | undefined =>
    send ? view.forbidden?.find((other) => other.name === command)?.reason : "This visualizer is read-only.";
  const asked = outline?.commands.find((command) => command.name === route.params.command);

  return (
    <>
      <header class="head">
        <div class="head-line">
          {crumbs}
          <h1 class="clip">{name}</h1>
          <HealthTag health={health} />
          {view.deletedAt !== undefined && (
            <Tag tone="warn" icon="warning">
              <span>
                Being deleted, for <Age at={view.deletedAt} now={now} />
              </span>
            </Tag>
          )}
          <span class="muted clip state-name">
            {present.length > 0 && `${present.join(", ")}, for `}
            {present.length > 0 && <Age at={since} now={now} />}
          </span>
          <div class="commands push" role="group" aria-label="Commands">
            {commands.map((offer) => (
              <CommandButton key={offer.name} offer={offer} route={route} forbidden={findProhibition(offer.name)} />
            ))}
          </div>
          {view.pause && <PauseButton kind={chart.kind.id} object={details} pause={view.pause} />}
        </div>
        <p class={`why ${HEALTHS[health].tone}`}>
          <Icon name={HEALTHS[health].icon} />
          <span>
            <span data-why>{why}</span> {message && !why.includes(message) && <span class="muted">{message}</span>}
          </span>
        </p>
      </header>
      <Stale access={view.access} />
      <div class="split">
        <div class="stack">
          <Canvas
            chart={chart}
            getMark={getMark}
            taken={tree && last && !last.stayed ? findTakenTransitions(tree, last) : undefined}
            focus={leaves}
            operandStates={shown ? undefined : readOperandStates(details.context)}
            version={JSON.stringify([leaves, last?.id, health, shown?.id, [...childCounts]])}
          />
          <Timeline steps={steps} shown={shown} route={route} now={now} />
        </div>
        <Panel chart={chart} route={route} view={view} details={details} now={now} first={controls} />
      </div>
      {asked && send && (
        <ReportingDialog
          key={asked.name}
          command={asked}
          kind={chart.kind.kind}
          details={details}
          send={send}
          close={() => navigate(withParams(currentRoute(), { command: undefined }), "replace")}
        />
      )}
    </>
  );
}

/** A dialog shows its command's failure only while it is open. After that, a notice has to. */
function ReportingDialog(props: Parameters<typeof CommandDialog>[0]): JSX.Element {
  const isOpen = useRef(true);
  useEffect(() => () => void (isOpen.current = false), []);
  const send: SendCommand = (type, data, seen) =>
    props.send(type, data, seen).catch((error: Error) => {
      const text = `${type} was not carried out for ${seen.name}. ${error.message}`;
      if (!isOpen.current) notify({ tone: "bad", text, stays: true });
      throw error;
    });
  const close = (): void => {
    isOpen.current = false;
    props.close();
  };
  return <CommandDialog {...props} send={send} close={close} />;
}

function CommandButton({
  offer,
  route,
  forbidden,
}: {
  offer: CommandOffer;
  route: PageRoute;
  /** Why the user may not send it, in any state. */
  forbidden: string | undefined;
}): JSX.Element {
  const refusal = offer.takes ? undefined : `Not accepted in this state${offer.refusal ? `: ${offer.refusal}` : "."}`;
  const obstacle = forbidden ?? refusal;
  const condition = offer.takes && offer.guards ? `Accepted if ${offer.guards.join(" or ")}.` : undefined;
  return (
    <button
      type="button"
      class="button command"
      aria-disabled={obstacle !== undefined}
      title={obstacle ?? condition}
      onClick={() => obstacle === undefined && navigate(withParams(route, { command: offer.name }), "replace")}
    >
      <Icon name="command" />
      {offer.name}
    </button>
  );
}
