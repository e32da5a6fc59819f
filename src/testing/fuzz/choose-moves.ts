import { isDeepStrictEqual } from "node:util";
import { type CompiledController, PAUSED_ANNOTATION } from "../../core/controller.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName, sameKind } from "../../resource/object.ts";
import { DELAYS, FAULT_KINDS, type FaultKind, LOSSY_FAULTS } from "../harness/faults.ts";
import type { Chance } from "./chance.ts";
import { findOwning, listTamperings } from "./children.ts";
import { contentOf, type ExampleObject, findController } from "./examples.ts";
import type { Life } from "./life.ts";
import type { Move } from "./moves.ts";
import type { Opening, Openings } from "./openings.ts";
import type { MoveKind } from "./options.ts";
import type { SpecSource } from "./specs.ts";
import { toMergePatch } from "./values.ts";

/** What lives are made from. */
export interface Material {
  examples: readonly ExampleObject[];
  /** By the name of the controller. */
  specs: ReadonlyMap<string, SpecSource>;
  openings: Openings;
}

type Purpose = Exclude<MoveKind, "copy"> | "create";

/** How often each kind of move is chosen, if a life has it at all. */
const WEIGHTS: Record<Purpose, number> = {
  edit: 5,
  command: 5,
  time: 2,
  delete: 2,
  create: 2,
  tamper: 2,
  pause: 1,
  restart: 1,
};
/** What is done to each task: it is repeated, and its object is deleted or edited before it ends. */
const DISTURBANCES: { fault: FaultKind; next?: "delete" | "edit" }[] = [
  { fault: "crash-after-task" },
  { fault: "slow-task", next: "delete" },
  { fault: "slow-task", next: "edit" },
  { fault: "slow-task", next: "edit" },
];
const LONGEST_LIFE = 12;
const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const DURATIONS = [SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, DAY, 8 * DAY, 100 * DAY];
const COPY_SUFFIX = "-b";

/** Lists the moves that create each example as it is. Of several with one name, that is the first. */
export function listPlainCreations(examples: readonly ExampleObject[]): Move[] {
  const identify = ({ kind, draft }: ExampleObject): string =>
    `${kind.apiVersion} ${kind.kind} ${keyOf(draft.metadata)}`;
  return examples
    .filter((example) => examples.find((other) => identify(other) === identify(example)) === example)
    .sort((a, b) => Number(b.kind.kind === "Namespace") - Number(a.kind.kind === "Namespace"))
    .map(({ kind, draft }) => ({ purpose: "create", method: "create", kind, draft, example: draft }));
}

/**
 * Makes up one life. Each move is chosen once the one before it has been made, so that it fits the objects as they are.
 *
 * Each life has only some kinds of move. Otherwise one kind would keep undoing another, as a restart repairs a child.
 */
export class MoveChooser {
  readonly #life: Life;
  readonly #material: Material;
  readonly #chance: Chance;
  readonly #made: readonly Move[];

  /** `made` is the list to which the moves are added as they are made. */
  constructor(life: Life, material: Material, chance: Chance, made: readonly Move[]) {
    this.#made = made;
    this.#life = life;
    this.#material = material;
    this.#chance = chance;
  }

  *[Symbol.iterator](): Generator<Move> {
    const chance = this.#chance;
    const purposes = (Object.entries(WEIGHTS) as [Purpose, number][])
      .filter(([purpose]) => this.#isWanted(purpose) && chance.happens(0.6))
      .flatMap(([purpose, weight]) => Array.from({ length: weight }, () => purpose));
    const faultRate = chance.pick([0, 0.25, 0.6]) as number;

    const opening = this.#material.openings.choose(chance);
    const { examples } = this.#material;
    const hasAll = chance.happens(0.3);
    yield* opening?.moves ?? listPlainCreations(hasAll ? examples : examples.filter(({ controller }) => !controller));
    const next = opening && this.#chooseNext(opening);
    if (next) yield* this.#learnFrom(next);
    if (opening?.isWhole) return;

    for (let left = chance.below(Math.max(4, LONGEST_LIFE - this.#made.length)) + 2; left > 0; left--) {
      const purpose = this.#life.listResources().length === 0 ? "create" : chance.pick(purposes);
      const move = purpose && this.#choose(purpose);
      if (!move) continue;
      const interrupts = this.#listWorking().length > 0;
      if (chance.happens(faultRate)) yield* this.#chooseFault();
      yield* this.#learnFrom(move);
      // A later move would often put right what went wrong in the interrupted work.
      if (interrupts && chance.happens(0.3)) return;
    }
  }

  #chooseNext({ target, next }: Opening): Move | undefined {
    const object = next && this.#life.listResources().find((one) => isDeepStrictEqual(this.#toTarget(one), target));
    if (!object) return undefined;
    return typeof next === "string" ? this.#choose(next, object) : this.#chooseCommand(object, next.command);
  }

  /** Yields a move, and then notes the states and the tasks that it has led to, for later lives to begin with. */
  *#learnFrom(move: Move): Generator<Move> {
    const { openings } = this.#material;
    const [before, { length }] = [[...this.#made], this.#life.runs];
    yield move;
    for (const [index, { object, task }] of this.#life.runs.slice(length).entries()) {
      const disturb = (fault: FaultKind): Move[] => [...before, toInjection(fault, index + 1), move];
      const disturbances = DISTURBANCES.filter(
        ({ fault, next }) => this.#isWanted(fault) && this.#isWanted(next ?? fault),
      );
      const target = this.#toTarget(object);
      openings.addTask(
        `${object.kind} ${task}`,
        disturbances.map(({ fault, next }) => ({ moves: disturb(fault), target, next, isWhole: true })),
      );
    }
    for (const object of this.#life.listResources()) {
      const actor = this.#life.findActor(object);
      if (!actor) continue;
      const way = { moves: [...this.#made], target: this.#toTarget(object) };
      const isNew = openings.addState(
        `${object.kind} ${actor.state}`,
        way,
        this.#isWanted("command") ? actor.commands : [],
      );
      if (isNew) this.#findSpecs(actor.controller)?.remember(contentOf(object));
    }
  }

  #listWorking(): KubeObject[] {
    return this.#life.listResources().filter((object) => this.#life.findActor(object)?.isWorking);
  }

  #isWanted(kind: string): boolean {
    const { skip = [], include = [] }: { skip?: readonly string[]; include?: readonly string[] } = this.#life.options;
    return !skip.includes(kind) && (include.includes(kind) || !LOSSY_FAULTS.some((lossy) => lossy === kind));
  }

  #choose(purpose: Purpose, given?: KubeObject): Move | undefined {
    const chance = this.#chance;
    if (purpose === "create") return this.#chooseCreation();
    if (purpose === "tamper") return this.#chooseTampering();
    if (purpose === "restart") return { purpose, method: chance.happens(0.5) ? "restart" : "crash" };
    if (purpose === "time") return { purpose, method: "advance", milliseconds: chance.pick(DURATIONS) as number };
    const working = chance.happens(0.7) ? chance.pick(this.#listWorking()) : undefined;
    const object = given ?? working ?? (chance.pick(this.#life.listResources()) as KubeObject);
    const target = this.#toTarget(object);
    if (purpose === "delete") {
      return object.metadata.deletionTimestamp ? undefined : { purpose, method: "delete", ...target };
    }
    if (purpose === "pause") {
      const paused = object.metadata.annotations?.[PAUSED_ANNOTATION] === "true" ? null : "true";
      return {
        purpose,
        method: "edit",
        ...target,
        patch: { metadata: { annotations: { [PAUSED_ANNOTATION]: paused } } },
      };
    }
    if (purpose === "command") return this.#chooseCommand(object);
    const controller = findController(this.#life.harness.controllers, object);
    const content = contentOf(object);
    const changed = this.#findSpecs(controller ?? this.#life.findActor(object)?.controller)?.change(chance, content);
    return changed && { purpose, method: "edit", ...target, patch: toMergePatch(content, changed) };
  }

  #chooseCreation(): Move | undefined {
    const chance = this.#chance;
    const { kind, draft, controller } = chance.pick(
      this.#material.examples.filter((one) => one.controller),
    ) as ExampleObject;
    const isFree = (metadata: ObjectName): boolean => !this.#life.objects.get(kind, metadata);
    const copy = { ...draft.metadata, name: draft.metadata.name + COPY_SUFFIX };
    const metadata = [draft.metadata, ...(this.#isWanted("copy") ? [copy] : [])].find(isFree);
    if (!metadata) return undefined;
    const changed = chance.happens(0.4) ? this.#findSpecs(controller)?.change(chance, contentOf(draft)) : undefined;
    const example = { ...draft, metadata };
    return { purpose: "create", method: "create", kind, draft: changed ? { metadata, ...changed } : example, example };
  }

  /** Mostly chooses a command that the object's state takes, since only those lead deeper into the chart. */
  #chooseCommand(object: KubeObject, wanted?: string): Move | undefined {
    const controller = findController(this.#life.harness.controllers, object);
    if (!controller?.durable) return undefined;
    const taken = this.#life.findActor(object)?.commands ?? [];
    const command =
      wanted ??
      this.#chance.pick(taken.length > 0 && this.#chance.happens(0.9) ? taken : Object.keys(controller.commands));
    if (command === undefined) return undefined;
    const drawn = this.#findSpecs(controller)?.drawCommand(this.#chance, command);
    return drawn && { purpose: "command", method: "send", ...this.#toTarget(object), command, ...drawn };
  }

  #chooseTampering(): Move | undefined {
    const { options, harness } = this.#life;
    const isWanted = (child: KubeObject): boolean =>
      options.tamper?.some((kind) => sameKind(kind, child)) ?? findOwning(child, harness.controllers) !== undefined;
    const child = this.#chance.pick(this.#life.listChildren().filter(isWanted));
    if (!child) return undefined;
    const patch = this.#chance.happens(0.5) ? this.#chance.pick(listTamperings(child)) : undefined;
    const target = { purpose: "tamper", ...this.#toTarget(child) } as const;
    return patch ? { ...target, method: "edit", patch } : { ...target, method: "delete" };
  }

  #chooseFault(): Move[] {
    const chance = this.#chance;
    // A delay is what lets the next move arrive in the middle of some work, so delays are chosen more often.
    const kinds: readonly FaultKind[] = chance.happens(0.5) ? DELAYS : FAULT_KINDS;
    const kind = chance.pick(kinds.filter((one) => this.#isWanted(one)));
    let point = 1;
    // A move causes fewer attempts of tasks than writes and watch events.
    while (chance.happens(kind?.match(/task|start/) ? 0.3 : 0.55)) point++;
    return kind ? [toInjection(kind, point)] : [];
  }

  #findSpecs(controller: CompiledController | undefined): SpecSource | undefined {
    return controller && this.#material.specs.get(controller.name);
  }

  #toTarget({ apiVersion, kind, metadata: { name, namespace } }: KubeObject): { kind: Kind; name: ObjectName } {
    return {
      kind: { apiVersion, kind },
      name: namespace && namespace !== this.#life.namespace ? { name, namespace } : { name },
    };
  }
}

function toInjection(kind: FaultKind, point: number): Move {
  return { purpose: "fault", method: "inject", fault: `${kind}@${point}` };
}
