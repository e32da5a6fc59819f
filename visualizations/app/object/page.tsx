import type { ComponentChildren, JSX } from "preact";
import type { CommandOffer } from "../../../src/analysis/describe/explain.ts";
import { listActiveStates } from "../../../src/core/outline/tree.ts";
import type { ObjectView, Subject } from "../../protocol.ts";
import { Canvas, type Mark } from "../canvas.tsx";
import { Age, HEALTHS, HealthTag, Icon, Stale } from "../parts.tsx";
import { amended, currentRoute, go, type Route } from "../route.ts";
import type { Chart } from "../server.ts";
import { CommandDialog, type Send } from "./command-dialog.tsx";
import { Panel, type Tab } from "./panel.tsx";
import { leavesIn, transitionsTaken } from "./taken.ts";
import { type Step, Timeline } from "./timeline.tsx";

interface ObjectProps {
  chart: Chart;
  route: Route;
  view: ObjectView;
  subject: Subject;
  steps: Step[];
  now: number;
  /** What stands before its name. */
  crumbs: ComponentChildren;
  /** Absent if no command may be sent. */
  send: Send | undefined;
  controls?: Tab;
}

/** One object on its chart, whether it is in a cluster or in a simulation. */
export function ObjectPage({
  chart,
  route,
  view,
  subject,
  steps,
  now,
  crumbs,
  send,
  controls,
}: ObjectProps): JSX.Element {
  const { tree, outline } = chart;
  const { name, leaves: present, since, health, why, message, commands = [] } = subject;
  const shown = steps.find(({ id }) => id === route.params.step);
  const leaves = shown ? leavesIn(shown.to) : present;
  const last = shown ?? steps.findLast(({ to }) => leavesIn(to).sort().join() === present.toSorted().join());
  const active = new Set(tree && listActiveStates(tree, leaves).map(({ path }) => path));
  const left = leavesIn(last?.from);
  const troubled = !shown && ["warn", "bad"].includes(HEALTHS[health].tone);

  const markOf = (path: string): Mark => {
    if (leaves.includes(path)) {
      return {
        class: `active${troubled ? " troubled" : ""}`,
        words: shown ? "active at this step" : "active",
        badges: [{ text: shown ? "then" : troubled ? HEALTHS[health].label.toLowerCase() : "now", troubled }],
      };
    }
    if (active.has(path) && path !== "") return { class: "around", words: "active" };
    return left.includes(path) ? { class: "left", words: "the state before" } : { class: "", words: "" };
  };
  const asked = outline?.commands.find((command) => command.name === route.params.command);

  return (
    <>
      <header class="head">
        <div class="head-line">
          {crumbs}
          <h1 class="clip">{name}</h1>
          <HealthTag health={health} />
          <span class="muted clip state-name">
            {present.length > 0 && `${present.join(", ")}, for `}
            {present.length > 0 && <Age at={since} now={now} />}
          </span>
          <div class="commands push" role="group" aria-label="Commands">
            {commands.map((offer) => (
              <CommandButton key={offer.name} offer={offer} route={route} allowed={send !== undefined} />
            ))}
          </div>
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
            markOf={markOf}
            taken={tree && last && transitionsTaken(tree, last)}
            focus={leaves}
            version={JSON.stringify([leaves, last?.id, health, shown?.id])}
          />
          <Timeline steps={steps} shown={shown} route={route} now={now} />
        </div>
        <Panel chart={chart} route={route} view={view} subject={subject} now={now} first={controls} />
      </div>
      {asked && send && (
        <CommandDialog
          key={asked.name}
          command={asked}
          kind={chart.kind.kind}
          subject={subject}
          send={send}
          close={() => go(amended(currentRoute(), { command: undefined }), "replace")}
        />
      )}
    </>
  );
}

function CommandButton({
  offer,
  route,
  allowed,
}: {
  offer: CommandOffer;
  route: Route;
  allowed: boolean;
}): JSX.Element {
  const refusal = offer.takes ? undefined : `Not accepted in this state${offer.refusal ? `: ${offer.refusal}` : "."}`;
  const obstacle = allowed ? refusal : "This visualizer is read-only.";
  const condition = offer.takes && offer.guards ? `Accepted if ${offer.guards.join(" or ")}.` : undefined;
  return (
    <button
      type="button"
      class="button command"
      aria-disabled={obstacle !== undefined}
      title={obstacle ?? condition}
      onClick={() => obstacle === undefined && go(amended(route, { command: offer.name }), "replace")}
    >
      <Icon name="command" />
      {offer.name}
    </button>
  );
}
