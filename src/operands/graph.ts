import { type Kind, sameKind } from "../resource/object.ts";
import { checkOperand } from "./check-operand.ts";
import { locateKind } from "./manifests/kinds.ts";
import type { AnyOperand } from "./operand.ts";

/** The work of one step grows with the number of operands, so that of a whole installation grows with its square. */
const MAX_OPERANDS = 200;

/** An operand, with its edges in the graph. */
export interface OperandNode {
  name: string;
  operand: AnyOperand;
  kinds: readonly Kind[];
  requires: readonly OperandNode[];
  /** The operands that this one names in `requires` or `after`. */
  earlier: readonly OperandNode[];
  /** The operands that name this one in `requires` or `after`. */
  later: OperandNode[];
  /** Whether this operand, or one that it requires, has a `wanted` hook. */
  optional: boolean;
  /**
   * The other optional operands that make one of this one's kinds. When the spec switches from this operand to one of
   * them, that one may take over its objects.
   */
  alternatives: OperandNode[];
}

/** The checked and sorted operands of one controller. */
export interface OperandGraph {
  /** In topological order: each comes after all that it waits for, and otherwise as the author listed them. */
  nodes: readonly OperandNode[];
  kinds: readonly Kind[];
  /** The kinds that are defined by CRDs in the operands' manifests. */
  defined: readonly Kind[];
  serial: boolean;
}

/**
 * Checks the operands and sorts them. It throws on a cycle, and on an unknown or repeated name. The message is a
 * clause, which the caller completes to a sentence.
 */
export function buildGraph(operands: readonly AnyOperand[], serial: boolean): OperandGraph {
  if (!Array.isArray(operands as unknown) || operands.length === 0) {
    throw new Error("operands must be a list of at least one operand");
  }
  if (operands.length > MAX_OPERANDS) {
    throw new Error(
      `there are ${operands.length}, over the limit of ${MAX_OPERANDS}. Let one operand make several objects`,
    );
  }
  const byName = new Map<string, AnyOperand>();
  for (const operand of operands) {
    checkOperand(operand);
    if (byName.has(operand.name)) throw new Error(`two are named "${operand.name}"`);
    byName.set(operand.name, operand);
  }

  const defined = operands.flatMap(({ manifests }) => manifests?.defined ?? []);
  const placed = new Map<string, OperandNode>();
  const place = (name: string, ancestors: readonly string[]): OperandNode => {
    const known = placed.get(name);
    if (known) return known;
    if (ancestors.includes(name)) {
      throw new Error(
        `they wait for each other in a cycle: ${[...ancestors.slice(ancestors.indexOf(name)), name].join(" → ")}`,
      );
    }
    const operand = byName.get(name);
    if (!operand) {
      throw new Error(`"${ancestors.at(-1)}" waits for "${name}", which is not among ${[...byName.keys()].join(", ")}`);
    }
    const placeAll = (names: readonly string[] = []): OperandNode[] =>
      names.map((other) => place(other, [...ancestors, name]));
    const requires = placeAll(operand.requires);
    const node: OperandNode = {
      name,
      operand,
      kinds: distinct([operand.kind ?? [], operand.manifests?.kinds ?? []].flat()).map((kind) =>
        locateKind(kind, defined),
      ),
      requires,
      earlier: [...new Set([...requires, ...placeAll(operand.after)])],
      later: [],
      alternatives: [],
      optional: operand.wanted !== undefined || requires.some(({ optional }) => optional),
    };
    for (const other of node.earlier) other.later.push(node);
    placed.set(name, node);
    return node;
  };
  for (const name of byName.keys()) place(name, []);
  const nodes = [...placed.values()];
  const optionals = nodes.filter(({ optional }) => optional);
  for (const node of optionals) {
    const sharesKind = (other: OperandNode): boolean => other.kinds.some((a) => node.kinds.some((b) => sameKind(a, b)));
    node.alternatives = optionals.filter((other) => other !== node && sharesKind(other));
  }
  return { nodes, kinds: distinct(nodes.flatMap(({ kinds }) => kinds)), defined, serial };
}

/** Lists the operands that must be ready before this one starts. */
export function listEarlier({ nodes, serial }: OperandGraph, node: OperandNode): readonly OperandNode[] {
  const index = nodes.indexOf(node);
  return serial ? nodes.slice(Math.max(0, index - 1), index) : node.earlier;
}

/** Lists the operands that must be gone before this one is deleted. */
export function listLater({ nodes, serial }: OperandGraph, node: OperandNode): readonly OperandNode[] {
  const next = nodes.indexOf(node) + 1;
  return serial ? nodes.slice(next, next + 1) : node.later;
}

function distinct(kinds: readonly Kind[]): Kind[] {
  const found: Kind[] = [];
  for (const kind of kinds) if (!found.some((other) => sameKind(other, kind))) found.push(kind);
  return found;
}
