import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { SimulationAnswer, SimulationMove } from "../../protocol/simulation.ts";
import type { SendCommand } from "../object/command-dialog.tsx";
import { parseJsonInput } from "../object/fields.ts";
import { ObjectPage } from "../object/page.tsx";
import { toSteps } from "../object/timeline.tsx";
import { Banner, Empty } from "../components.tsx";
import { withParams, currentRoute, navigate, formatHref, type PageRoute } from "../route.ts";
import { callApi, type LoadedChart } from "../api.ts";
import { Controls } from "./controls.tsx";
import { AttemptMove, JsonForm } from "./move-inputs.tsx";

/** Shows a simulated object. All moves are in the URL, so Back undoes one and a link repeats them all. */
export function SimulationPage({ chart, route }: { chart: LoadedChart; route: PageRoute }): JSX.Element {
  const { id: kind } = chart.kind;
  const [outcome, setOutcome] = useState<{ view?: SimulationAnswer; moveCount?: number; failure?: string }>({});
  const [problem, setProblem] = useState<string>();
  const queue = useRef<Promise<unknown>>(Promise.resolve());

  useEffect(() => {
    let wanted = true;
    const load = async (): Promise<typeof outcome> => {
      const moves = parseMoves(route);
      return { view: await simulate(kind, moves), moveCount: moves.length };
    };
    void load()
      .catch((error: Error) => ({ failure: error.message }))
      .then((found) => wanted && setOutcome(found));
    return () => {
      wanted = false;
    };
  }, [kind, route.params.moves]);

  const { view, moveCount = 0, failure } = outcome;
  if (failure) {
    return (
      <Empty icon="warning" title="This simulation cannot be run">
        {failure} <a href={formatHref({ kind, params: {} })}>Start over</a>
      </Empty>
    );
  }
  if (!view) return <Empty title="Loading…" />;

  /** Changes the moves in the URL once all earlier changes are there, so that no click is lost however soon it comes. */
  const change = (next: (moves: SimulationMove[]) => SimulationMove[] | Promise<SimulationMove[]>): Promise<void> => {
    const changed = queue.current.then(async () => {
      const before = currentRoute();
      if (before.kind !== route.kind) return;
      const moves = await next(parseMoves(before));
      const present = currentRoute();
      // The user has gone elsewhere meanwhile, as with Back.
      if (present.kind !== before.kind || present.params.moves !== before.params.moves) return;
      navigate(withParams(present, { moves: moves.length > 0 ? stringifyJson(moves) : undefined, step: undefined }));
    });
    queue.current = changed.catch(() => {});
    return changed;
  };
  const report = (action: () => Promise<void>): void => {
    setProblem(undefined);
    (async () => action())().catch((error: Error) => setProblem(error.message));
  };
  const attempt = (build: () => SimulationMove): void =>
    report(() => {
      const move = build();
      return change((moves) => tryMove(kind, moves, move));
    });
  const send: SendCommand = (type, data) =>
    change(async (moves) => {
      const next = await tryMove(kind, moves, { do: "command", type, data });
      // The dialog is closed first, or Back would open it again.
      navigate(withParams(currentRoute(), { command: undefined }), "replace");
      return next;
    });

  if (view.view === "refused") {
    return (
      <AttemptMove.Provider value={attempt}>
        <Banner tone="bad" icon="error" title={`The ${chart.kind.kind} cannot be created.`}>
          {problem ?? view.reason}
        </Banner>
        <div class="section">
          <p>Correct its spec here, or put an example in the controller's folder examples/.</p>
          <JsonForm
            open
            title="Its spec"
            action="Create it"
            first={view.spec}
            toMove={(spec) => ({ do: "create", spec })}
          />
        </div>
      </AttemptMove.Provider>
    );
  }

  const details = view.gone ? { ...view.details, why: "It is gone.", message: undefined, commands: [] } : view.details;
  const controls = (
    <AttemptMove.Provider value={attempt}>
      <Controls
        {...{ view, moveCount, problem }}
        tree={chart.tree}
        undo={() => report(() => change((moves) => moves.slice(0, -1)))}
        startOver={() => report(() => change(() => []))}
      />
    </AttemptMove.Provider>
  );
  return (
    <ObjectPage
      {...{ chart, route, view, details, send }}
      steps={toSteps(details.timeline)}
      now={view.now}
      crumbs={
        <span class="crumbs">
          <span>Simulated {chart.kind.kind}</span>
        </span>
      }
      controls={{ name: "Simulate", content: controls }}
    />
  );
}

function parseMoves({ params }: PageRoute): SimulationMove[] {
  return parseJsonInput(params.moves ?? "[]", "The list of moves in the URL") as SimulationMove[];
}

function simulate(kind: string, moves: SimulationMove[]): Promise<SimulationAnswer> {
  return callApi("simulate", { kind, moves });
}

/** Returns the moves with one more. It is tried on the server, so that an impossible one throws and stays out of the URL. */
async function tryMove(kind: string, moves: SimulationMove[], move: SimulationMove): Promise<SimulationMove[]> {
  const next = move.do === "create" ? [move] : [...moves, move];
  const before = move.do === "command" ? await simulate(kind, moves) : undefined;
  const after = await simulate(kind, next);
  if (after.view === "refused") throw new Error(after.reason);
  const decided = after.details.lastCommand;
  if (before?.view === "object" && decided?.outcome === "refused" && decided.id !== before.details.lastCommand?.id) {
    throw new Error(decided.reason);
  }
  return next;
}
