import type { Crd } from "../../../resource/crd/crd.ts";
import type { KubeObject } from "../../../resource/object.ts";
import {
  findRuleFailures,
  type RuleFailure,
  type UncheckedListener,
} from "../../../testing/memory-server/cel/rules.ts";
import { type DecodeReport, pruneAndDefault } from "../../../testing/memory-server/schema/prune-and-default.ts";
import { ANY, asRoot, type Shape } from "../../../testing/memory-server/schema/shape.ts";
import { validateSchema } from "../../../testing/memory-server/schema/validate-schema.ts";
import type { StatusCause } from "../../../testing/memory-server/status-error.ts";

/** The parts of a CRD that a preview reads. */
export interface CrdContent extends Crd {
  spec: {
    group: string;
    scope: string;
    versions: {
      name: string;
      served: boolean;
      storage: boolean;
      subresources?: { status?: object };
      schema?: { openAPIV3Schema?: Shape };
    }[];
  };
  status?: { storedVersions?: string[] };
}

/** Treats objects as an API server with this CRD would. A fault names its field, and never quotes a value. */
export class CrdSchema {
  readonly #shapes: ReadonlyMap<string, Shape>;
  readonly #onUnchecked: UncheckedListener;

  constructor({ spec }: CrdContent, onUnchecked: UncheckedListener) {
    this.#shapes = new Map(
      spec.versions.map(({ name, schema }) => [`${spec.group}/${name}`, asRoot(schema?.openAPIV3Schema ?? ANY)]),
    );
    this.#onUnchecked = onUnchecked;
  }

  /** Returns the object with its defaults and without its unknown fields, and the paths of those. */
  prune<T extends KubeObject>(given: T): { object: T; pruned: string[] } {
    const report: DecodeReport = { keepsNulls: false, unknown: [], mistyped: [] };
    const object = pruneAndDefault(given, this.#findShape(given), report);
    return { object, pruned: [...new Set(report.unknown.map(withoutIndexes))] };
  }

  /** Lists why a write would be refused. `old` is absent on creation. */
  findWriteFaults(object: KubeObject, old: KubeObject | undefined): string[] {
    const shape = this.#findShape(object);
    const failures = findRuleFailures(object, shape, old, this.#onUnchecked).filter(({ isRatcheted }) => !isRatcheted);
    return describeFaults(validateSchema(object, shape, old), failures);
  }

  /** Lists what a stored object breaks: the faults that would refuse every write, and those that ratcheting lets pass. */
  findStoredFaults(object: KubeObject): { refused: string[]; tolerated: string[] } {
    const shape = this.#findShape(object);
    const failures = findRuleFailures(object, shape, object, this.#onUnchecked);
    const ratcheted = failures.filter(({ isRatcheted }) => isRatcheted);
    const others = failures.filter(({ isRatcheted }) => !isRatcheted);
    return {
      refused: describeFaults([], others),
      tolerated: describeFaults(validateSchema(object, shape, undefined), ratcheted),
    };
  }

  #findShape({ apiVersion }: KubeObject): Shape {
    return this.#shapes.get(apiVersion) ?? ANY;
  }
}

function describeFaults(causes: readonly StatusCause[], failures: readonly RuleFailure[]): string[] {
  const faults = [
    ...causes.map((cause) => withField(cause.field, withoutValue(cause))),
    ...failures.map(({ cause, summary }) => withField(cause.field, summary)),
  ];
  return [...new Set(faults)];
}

/** The server's message quotes the value first, and then says what is wrong with it. */
function withoutValue({ reason, field, message }: StatusCause): string {
  const after = (marker: string): string | undefined =>
    message.includes(marker) ? message.slice(message.lastIndexOf(marker) + marker.length) : undefined;
  if (reason === "FieldValueDuplicate") return "is a duplicate";
  if (reason === "FieldValueNotSupported") return `must be one of ${after(": supported values: ")}`;
  return after(`: ${field} in body `) ?? after('Invalid value: "": ') ?? message;
}

function withField(field: string, fault: string): string {
  const text = fault.replace(/\.$/, "");
  return field === "<nil>" ? text : `${withoutIndexes(field)}: ${text}`;
}

/** Objects that have one fault in different items of a list are then reported together. */
function withoutIndexes(path: string): string {
  return path.replace(/\[\d+\]/g, "[*]");
}
