import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { SimulationMove, SimulatedView } from "../../protocol/simulation.ts";
import type { SendCommand } from "../object/command-dialog.tsx";
import { parseJsonInput } from "../object/fields.ts";
import { ObjectPage } from "../object/page.tsx";
import { toSteps } from "../object/timeline.tsx";
import { Empty } from "../components.tsx";
import { withParams, currentRoute, navigate, formatHref, type PageRoute } from "../route.ts";
import { callApi, type LoadedChart } from "../api.ts";
import { Controls } from "./controls.tsx";

/** Shows a simulated object. All moves are in the URL, so Back undoes one and a link repeats them all. */
export function SimulationPage({ chart, route }: { chart: LoadedChart; route: PageRoute }): JSX.Element {
  const { id: kind } = chart.kind;
  const [outcome, setOutcome] = useState<{ view?: SimulatedView; moves?: SimulationMove[]; problem?: string }>({});
  const parseMoves = ({ params }: PageRoute): SimulationMove[] =>
    parseJsonInput(params.moves ?? "[]", "The list of moves in the URL") as SimulationMove[];
  const simulate = (moves: SimulationMove[]): Promise<SimulatedView> => callApi("simulate", { kind, moves });

  useEffect(() => {
    let wanted = true;
    const load = async (): Promise<typeof outcome> => ({
      view: await simulate(parseMoves(route)),
      moves: parseMoves(route),
    });
    void load()
      .catch((error: Error) => ({ problem: error.message }))
      .then((found) => wanted && setOutcome(found));
    return () => {
      wanted = false;
    };
  }, [route.params.moves]);

  const { view, moves = [], problem } = outcome;
  if (problem) {
    return (
      <Empty icon="warning" title="This simulation cannot be run">
        {problem} <a href={formatHref({ kind, params: {} })}>Start over</a>
      </Empty>
    );
  }
  if (!view) return <Empty title="Loading…" />;

  const show = (next: SimulationMove[]): void => {
    const params = { moves: next.length > 0 ? stringifyJson(next) : undefined, step: undefined, command: undefined };
    navigate(withParams(currentRoute(), params));
  };
  /** Tries a move on the server first, so that an impossible one throws and stays out of the URL. */
  const make = async (move: SimulationMove): Promise<void> => {
    const { details } = await simulate([...moves, move]);
    if (
      move.do === "command" &&
      details.lastCommand?.outcome === "refused" &&
      details.lastCommand.id !== view.details.lastCommand?.id
    ) {
      throw new Error(details.lastCommand.reason);
    }
    show([...moves, move]);
  };
  const send: SendCommand = (type, data) => make({ do: "command", type, data });
  const details = view.gone ? { ...view.details, why: "It is gone.", message: undefined, commands: [] } : view.details;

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
      controls={{
        name: "Simulate",
        content: <Controls view={view} tree={chart.tree} moves={moves} make={make} show={show} />,
      }}
    />
  );
}
