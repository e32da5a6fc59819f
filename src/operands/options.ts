import type { Kind, KubeObject } from "../resource/object.ts";
import type { AnyResource } from "../resource/resource.ts";
import type { AnyOperand, OperandList } from "./operand.ts";

/** The resource as operands see it: with the fields that `defaults` returns laid over its spec. */
export type Defaulted<T, TDefaults> = T extends { spec: infer TSpec }
  ? [keyof TDefaults] extends [never]
    ? T
    : T & { spec: Omit<TSpec, keyof TDefaults> & TDefaults }
  : T;

/** The options that `defineComposite` and `defineOperands` share. */
export interface GraphOptions<
  T extends KubeObject,
  TDefaults extends object,
  TKinds extends readonly unknown[],
  TName extends string,
> {
  resource: Kind<T> & AnyResource;
  /** Computes the defaults of the spec that a schema cannot express. They are never stored. It must be pure. */
  defaults?(this: void, resource: NoInfer<T>): TDefaults;
  operands: OperandList<Defaulted<T, TDefaults>, TKinds, TName>;
  /** With `"serial"`, each operand waits until the one before it is ready. */
  execution?: "parallel" | "serial";
  /**
   * Milliseconds after which ready operands are ensured again, to catch drift that no watch can see. Never by default.
   */
  resync?: number;
}

export type AnyGraphOptions = Omit<GraphOptions<KubeObject, object, [], string>, "operands"> & {
  operands: readonly AnyOperand[];
};
