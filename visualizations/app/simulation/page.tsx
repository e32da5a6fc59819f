import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { Move, Simulated } from "../../protocol.ts";
import type { Send } from "../object/command-dialog.tsx";
import { parseJsonInput } from "../object/fields.ts";
import { ObjectPage } from "../object/page.tsx";
import { stepsOf } from "../object/timeline.tsx";
import { Empty } from "../parts.tsx";
import { amended, currentRoute, go, hrefOf, type Route } from "../route.ts";
import { ask, type Chart } from "../server.ts";
import { Controls } from "./controls.tsx";

/** All its moves are in the URL, so Back undoes one and a link repeats them all. */
export function SimulationPage({ chart, route }: { chart: Chart; route: Route }): JSX.Element {
  const { id: kind } = chart.kind;
  const [outcome, setOutcome] = useState<{ view?: Simulated; moves?: Move[]; problem?: string }>({});
  const movesIn = ({ params }: Route): Move[] =>
    parseJsonInput(params.moves ?? "[]", "The list of moves in the URL") as Move[];
  const simulate = (moves: Move[]): Promise<Simulated> => ask("simulate", { kind, moves });

  useEffect(() => {
    let wanted = true;
    const load = async (): Promise<typeof outcome> => ({ view: await simulate(movesIn(route)), moves: movesIn(route) });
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
        {problem} <a href={hrefOf({ kind, params: {} })}>Start over</a>
      </Empty>
    );
  }
  if (!view) return <Empty title="Loading…" />;

  const show = (next: Move[]): void => {
    const params = { moves: next.length > 0 ? stringifyJson(next) : undefined, step: undefined, command: undefined };
    go(amended(currentRoute(), params));
  };
  /** A move that cannot be made is thrown, and stays out of the URL. */
  const make = async (move: Move): Promise<void> => {
    const { subject } = await simulate([...moves, move]);
    if (
      move.do === "command" &&
      subject.lastCommand?.outcome === "refused" &&
      subject.lastCommand.id !== view.subject.lastCommand?.id
    ) {
      throw new Error(subject.lastCommand.reason);
    }
    show([...moves, move]);
  };
  const send: Send = (type, data) => make({ do: "command", type, data });
  const subject = view.gone ? { ...view.subject, why: "It is gone.", message: undefined, commands: [] } : view.subject;

  return (
    <ObjectPage
      {...{ chart, route, view, subject, send }}
      steps={stepsOf(subject.timeline)}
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
