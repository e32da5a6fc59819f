import { ApiError } from "../../kube/errors.ts";
import type { Subject } from "../cluster.ts";
import { CoverageCollector } from "../coverage.ts";
import { joinFailures, toSignature } from "../failures.ts";
import { collectCrds } from "../harness/crds.ts";
import { OutOfPatience } from "../harness/tasks/attempts.ts";
import { LogRouter } from "../harness/trace/log-router.ts";
import { rewriteMessage, withoutTrace } from "../harness/trace/recorder.ts";
import { Chance } from "./chance.ts";
import { NewObjects } from "./checks/new-objects.ts";
import { listPlainCreations, type Material, MoveChooser } from "./choose-moves.ts";
import { readExamples } from "./examples.ts";
import { CheckFailure } from "./failure.ts";
import { type Campaign, Life } from "./life.ts";
import { formatScenario, type Move, makeMove } from "./moves.ts";
import { Openings } from "./openings.ts";
import { checkOptions, type FuzzOptions, type FuzzResult } from "./options.ts";
import { refuseOutsideWork } from "./outside-work.ts";
import { type Outcome, runLife } from "./run-life.ts";
import { type Counterexample, shrink } from "./shrink.ts";
import { SpecSource } from "./specs.ts";

/** After this many lives in a row that a failure cuts short, or fewer at the start, it hides whatever else there is. */
const MOST_CUT_SHORT = { inARow: 8, atStart: 3 } as const;

export async function runFuzz<TOutside>(
  subject: Subject<TOutside>,
  options: FuzzOptions<TOutside>,
): Promise<FuzzResult> {
  checkOptions(options);
  const coverage = new CoverageCollector();
  const campaign = { subject, options, logs: new LogRouter(), coverage } as Campaign;
  try {
    const material = await prepare(campaign);
    const { failures, ...counts } = await (options.replay ? replay(campaign) : new Fuzzer(campaign, material).run());
    const unreached = await coverage.finish(options);
    if (failures.length > 0) throw joinFailures(failures, options.replay ? undefined : unreached);
    return { ...counts, unreached };
  } finally {
    coverage.stop();
  }
}

/** The smaller scenarios that have been tried for the failures of one life, by their text. */
type Attempts = Map<string, Outcome & { moves: Move[] }>;
type Findings = Omit<FuzzResult, "unreached"> & { failures: Error[] };

/** Checks, before any task has run, that the controllers may be fuzzed. Then checks that the server takes the examples. */
async function prepare(campaign: Campaign): Promise<Material> {
  const life = await Life.begin(campaign);
  try {
    refuseOutsideWork(life);
    const { controllers } = life.harness;
    const examples = readExamples(campaign.options.examples, controllers);
    for (const move of listPlainCreations(examples)) {
      if (move.method !== "create" || life.harness.hasFailed) continue;
      await life.create(move.kind, move.draft).catch((error: unknown) => {
        // Any other failure is the controller's, and the first life reports it.
        if (error instanceof OutOfPatience) throw error;
        if (!(error instanceof ApiError)) return;
        throw new Error(`The example ${move.kind.kind} ${move.draft.metadata.name} is refused. ${error.message}`);
      });
    }
    const crds = collectCrds(controllers, campaign.options.crds);
    return {
      examples,
      openings: new Openings(),
      specs: new Map(controllers.map((one) => [one.name, new SpecSource(one, examples, crds)])),
    };
  } finally {
    await life.stop();
  }
}

async function replay(campaign: Campaign): Promise<Findings> {
  const scenario = async (life: Life): Promise<unknown> => campaign.options.replay?.(life, life.outside);
  const { failures, wasCompared } = await runLife(campaign, new NewObjects(campaign), scenario);
  return { runs: 1, compared: Number(wasCompared), failures: failures.length > 0 ? [joinChecks(failures)] : [] };
}

/** Runs made-up lives, and keeps one shrunk scenario for each distinct failure. */
class Fuzzer {
  readonly #campaign: Campaign;
  readonly #material: Material;
  readonly #newObjects: NewObjects;
  readonly #found: (Counterexample & { signature: string })[] = [];

  constructor(campaign: Campaign, material: Material) {
    this.#campaign = campaign;
    this.#material = material;
    this.#newObjects = new NewObjects(campaign);
  }

  async run(): Promise<Findings> {
    const { runs: wanted = 60, seed = 1 } = this.#campaign.options;
    const seeds = new Chance(seed);
    let [runs, compared, cutShort] = [0, 0, 0];
    while (runs < wanted && cutShort < (cutShort === runs ? MOST_CUT_SHORT.atStart : MOST_CUT_SHORT.inARow)) {
      const chance = new Chance(seeds.below(2 ** 32));
      const choose = (life: Life, made: readonly Move[]): Iterable<Move> =>
        runs === 0 ? listPlainCreations(this.#material.examples) : new MoveChooser(life, this.#material, chance, made);
      const { moves, failures, wasCompared, wasCutShort } = await this.#play(choose);
      runs++;
      compared += Number(wasCompared);
      cutShort = wasCutShort ? cutShort + 1 : 0;
      const attempts: Attempts = new Map();
      for (const error of failures) await this.#keepIfNew({ moves, error }, attempts);
      if (failures.some((error) => error instanceof OutOfPatience)) break;
    }
    return { runs, compared, failures: toErrors(this.#found) };
  }

  async #play(choose: (life: Life, made: readonly Move[]) => Iterable<Move>): Promise<Outcome & { moves: Move[] }> {
    const moves: Move[] = [];
    const outcome = await runLife(this.#campaign, this.#newObjects, async (life) => {
      for (const move of choose(life, moves)) await makeMove(life, move, moves);
    });
    return { ...outcome, moves };
  }

  /**
   * A failure is known if an earlier one has its signature, and needs no kind of move that this one lacks. So a child
   * that is wrong after an edit, and one that is wrong after tampering, are two failures.
   */
  async #keepIfNew(failed: Counterexample, attempts: Attempts): Promise<void> {
    const signature = this.#identify(failed.error);
    const isKnown = ({ moves }: Counterexample): boolean =>
      this.#found.some((known) => known.signature === signature && hasPurposesOf(known.moves, moves));
    if (isKnown(failed)) return;
    const attempt = async (candidate: readonly Move[]): Promise<Counterexample | undefined> => {
      const scenario = formatScenario(candidate);
      const played = attempts.get(scenario) ?? (await this.#play(() => candidate));
      attempts.set(scenario, played);
      const { moves, failures } = played;
      const error = failures.find((one) => this.#identify(one) === signature);
      return error && { moves, error };
    };
    // The trace of a second run lacks the moves that were refused, as the printed scenario does.
    const shrunk =
      failed.error instanceof OutOfPatience ? failed : await shrink((await attempt(failed.moves)) ?? failed, attempt);
    if (isKnown(shrunk)) return;
    const others = this.#found.filter(
      (known) => known.signature !== signature || !hasPurposesOf(shrunk.moves, known.moves),
    );
    this.#found.splice(0, Infinity, ...others, { ...shrunk, signature });
  }

  #identify(error: Error): string {
    const names = new Set(this.#material.examples.map(({ draft }) => draft.metadata.name));
    const words = toSignature(error instanceof CheckFailure ? error.signature : error.message).split(/([^\w-]+)/);
    return words.map((word) => (names.has(word) || names.has(word.replace(/-b$/, "")) ? "#" : word)).join("");
  }
}

/** Whether `moves` has every kind of move that `needed` has. Beside a fault, other moves only give it a place to happen. */
function hasPurposesOf(needed: readonly Move[], moves: readonly Move[]): boolean {
  const faults = needed.filter(({ purpose }) => purpose === "fault");
  return (faults.length > 0 ? faults : needed).every(({ purpose }) => moves.some((move) => move.purpose === purpose));
}

/** Makes one error for each scenario, since one may fail several checks. */
function toErrors(found: readonly Counterexample[]): Error[] {
  const byScenario = new Map<string, Error[]>();
  for (const { moves, error } of found) {
    const scenario = `replay: ${formatScenario(moves)},`.replace(/^/gm, "  ");
    byScenario.set(scenario, [...(byScenario.get(scenario) ?? []), error]);
  }
  return [...byScenario].map(([scenario, errors]) =>
    rewriteMessage(
      joinChecks(errors),
      (message) => `This life fails. To run just that, give the option\n${scenario}\n\n${message}`,
    ),
  );
}

/** Joins what the checks have found in one life. The last has the longest trace, and only that one is kept. */
function joinChecks(errors: readonly Error[]): Error {
  const earlier = errors.slice(0, -1).map(({ message }) => withoutTrace(message));
  return rewriteMessage(errors.at(-1) as Error, (message) => [...earlier, message].join("\n\n"));
}
