import { setImmediate } from "node:timers/promises";
import type { CompiledController } from "../../../src/core/controller.ts";
import type { OutlineTree } from "../../../src/core/outline/tree.ts";
import { explainError } from "../../../src/kube/errors.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import type { SimulationAnswer, SimulationMove } from "../../protocol/simulation.ts";
import { chooseFirstObject } from "./examples.ts";
import { makeMove } from "./make-move.ts";
import { readSpec, toContent } from "./object-writes.ts";
import { FirstObjectRefused, SimulatedCluster, type SimulationSource } from "./simulated-cluster.ts";
import { buildSimulatedView } from "./simulated-view.ts";

const MOST_KEPT_ANSWERS = 32;

/** A simulation that is still running, and the moves that it has made, each as JSON. */
interface Replay {
  cluster: SimulatedCluster;
  made: string[];
}

/**
 * Answers a list of moves for one controller. The answer depends only on the moves, so the last simulation and the last
 * answers are kept only to save time: the next move continues the one, and Back finds the other.
 */
export class Replayer {
  readonly #source: SimulationSource;
  readonly #controller: CompiledController;
  readonly #tree: OutlineTree;
  readonly #answers: Map<string, SimulationAnswer> = new Map();
  #last: Replay | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(source: SimulationSource, controller: CompiledController, tree: OutlineTree) {
    this.#source = source;
    this.#controller = controller;
    this.#tree = tree;
  }

  /** Rejects, naming the move, if one cannot be made. Calls are answered one at a time. */
  answer(moves: readonly SimulationMove[]): Promise<SimulationAnswer> {
    const answer = this.#queue.then(async () => {
      const key = stringifyJson(moves);
      const found = this.#answers.get(key) ?? (await this.#replay(moves));
      this.#answers.delete(key);
      this.#answers.set(key, found);
      for (const old of [...this.#answers.keys()].slice(0, -MOST_KEPT_ANSWERS)) this.#answers.delete(old);
      return found;
    });
    this.#queue = answer.catch(() => {});
    return answer;
  }

  async stop(): Promise<void> {
    const last = this.#last;
    this.#last = undefined;
    await last?.cluster.stop();
  }

  async #replay(moves: readonly SimulationMove[]): Promise<SimulationAnswer> {
    const texts = moves.map((move) => stringifyJson(move));
    const opening = listOpeningMoves(moves);
    const example = chooseFirstObject(this.#controller, this.#source.manifests);
    const first = moves[0]?.do === "create" ? { ...example, ...toContent(example, moves[0].spec) } : example;
    try {
      let replay = this.#last;
      if (!replay || replay.made.length < opening.length || replay.made.some((text, index) => text !== texts[index])) {
        await this.stop();
        replay = {
          cluster: new SimulatedCluster(this.#source, this.#controller),
          made: texts.slice(0, opening.length),
        };
        this.#last = replay;
        replay.cluster.setHolding(opening.at(-1)?.do === "hold");
        await replay.cluster.start(first);
      }
      const { cluster, made } = replay;
      for (const move of moves.slice(made.length)) {
        await makeMove(cluster, move).catch((error: unknown) => {
          throw new Error(`Move ${made.length + 1} cannot be made: ${explainError(error).replace(/\.$/, "")}.`);
        });
        made.push(stringifyJson(move));
        // A move may need nothing but microtasks, so a long list would keep the server from answering anyone else.
        await setImmediate();
      }
      return buildSimulatedView(cluster, this.#tree);
    } catch (error) {
      // A move that fails may have been made in part, so this simulation cannot be continued.
      await this.stop();
      if (!(error instanceof FirstObjectRefused)) throw error;
      return { view: "refused", reason: error.message, spec: readSpec(first) };
    }
  }
}

/** Lists the moves that take effect before the object exists: a first `create`, and a `hold` that precedes all others. */
function listOpeningMoves(moves: readonly SimulationMove[]): readonly SimulationMove[] {
  const created = moves[0]?.do === "create" ? 1 : 0;
  return moves.slice(0, moves[created]?.do === "hold" ? created + 1 : created);
}
