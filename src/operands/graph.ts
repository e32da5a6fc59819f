import { type Kind, sameKind } from "../resource/object.ts";
import { checkOperand } from "./check-operand.ts";
import { locate } from "./manifests/kinds.ts";
import type { AnyOperand } from "./operand.ts";

/** A step's work grows with the number of regions, and so a whole installation's with its square. */
const MOST_OPERANDS = 200;

/** An operand in its place in the graph. */
export interface Part {
  name: string;
  operand: AnyOperand;
  kinds: readonly Kind[];
  requires: readonly Part[];
  /** What it names in `requires` or `after`. */
  earlier: readonly Part[];
  /** Those that name it. */
  later: Part[];
  /** It, or something that it requires, has a `wanted`. */
  optional: boolean;
  /** The other optional ones that make one of its kinds, and so may take its objects over in a switch. */
  alternatives: Part[];
}

export interface Graph {
  /** Each comes after all that it names, and otherwise as listed. */
  parts: readonly Part[];
  kinds: readonly Kind[];
  /** The kinds that the CRDs in its manifests define. */
  defined: readonly Kind[];
  serial: boolean;
}

/** Throws, as the end of a sentence, on a cycle and on an unknown or repeated name. */
export function graphOf(operands: readonly AnyOperand[], serial: boolean): Graph {
  if (!Array.isArray(operands as unknown) || operands.length === 0) {
    throw new Error("operands must be a list of at least one operand");
  }
  if (operands.length > MOST_OPERANDS) {
    throw new Error(`there are ${operands.length}, over the limit of ${MOST_OPERANDS}. Let one make several objects`);
  }
  const byName = new Map<string, AnyOperand>();
  for (const operand of operands) {
    checkOperand(operand);
    if (byName.has(operand.name)) throw new Error(`two are named "${operand.name}"`);
    byName.set(operand.name, operand);
  }

  const defined = operands.flatMap(({ manifests }) => manifests?.defined ?? []);
  const placed = new Map<string, Part>();
  const place = (name: string, way: readonly string[]): Part => {
    const known = placed.get(name);
    if (known) return known;
    if (way.includes(name)) {
      throw new Error(`they wait for each other in a cycle: ${[...way.slice(way.indexOf(name)), name].join(" → ")}`);
    }
    const operand = byName.get(name);
    if (!operand) {
      throw new Error(`"${way.at(-1)}" waits for "${name}", which is not among ${[...byName.keys()].join(", ")}`);
    }
    const placeAll = (names: readonly string[] = []): Part[] => names.map((other) => place(other, [...way, name]));
    const requires = placeAll(operand.requires);
    const part: Part = {
      name,
      operand,
      kinds: distinct([operand.kind ?? [], operand.manifests?.kinds ?? []].flat()).map((kind) => locate(kind, defined)),
      requires,
      earlier: [...new Set([...requires, ...placeAll(operand.after)])],
      later: [],
      alternatives: [],
      optional: operand.wanted !== undefined || requires.some(({ optional }) => optional),
    };
    for (const other of part.earlier) other.later.push(part);
    placed.set(name, part);
    return part;
  };
  for (const name of byName.keys()) place(name, []);
  const parts = [...placed.values()];
  const optionals = parts.filter(({ optional }) => optional);
  for (const part of optionals) {
    const sharesKind = (other: Part): boolean => other.kinds.some((a) => part.kinds.some((b) => sameKind(a, b)));
    part.alternatives = optionals.filter((other) => other !== part && sharesKind(other));
  }
  return { parts, kinds: distinct(parts.flatMap(({ kinds }) => kinds)), defined, serial };
}

function distinct(kinds: readonly Kind[]): Kind[] {
  const found: Kind[] = [];
  for (const kind of kinds) if (!found.some((other) => sameKind(other, kind))) found.push(kind);
  return found;
}
