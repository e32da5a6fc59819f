import type { SchedulerLike } from "rxjs";
import { type Compiled, type Controller, isController } from "../../core/controller.ts";
import { crdOf } from "../../core/outline.ts";
import { type Crd, toCrd } from "../../resource/crd.ts";
import { describeIssues } from "../../resource/errors.ts";
import type { AnyResource, ResourceDefinition } from "../../resource/resource.ts";
import { definitionOf, type OperatorContext } from "../../runtime/operator.ts";
import type { ClusterOptions, Subject } from "../cluster.ts";

/** Makes the controllers of one process. */
export type Cast = (context: Omit<OperatorContext<never>, "options">, clock: SchedulerLike) => Promise<Controller[]>;

export function castOf<TOutside>(subject: Subject<TOutside>, outside: TOutside, { flags }: ClusterOptions): Cast {
  return async (context, clock) => {
    const exported = typeof subject === "function" ? await subject({ clock, outside }) : subject;
    const operator = definitionOf(exported);
    if (flags && !operator?.options) throw new Error("Only an operator with options takes flags. Leave them out.");
    const parsed = operator?.options?.strict().safeParse(flags ?? {});
    if (parsed?.error) throw new Error(`The operator refuses its flags. ${describeIssues("flags", parsed.error)}`);
    const made =
      typeof operator?.controllers === "function"
        ? await operator.controllers({ ...context, options: parsed?.data ?? {} })
        : (operator?.controllers ?? exported);
    const controllers: unknown[] = [made].flat();
    if (controllers.length > 0 && controllers.every(isController)) return controllers;
    throw new Error(
      "There is no controller to test. Pass what defineController or defineOperator returns, or an array of controllers.",
    );
  };
}

/** Makes CRDs, each only once, since that takes longer than a whole simulated run. */
export class Crds {
  readonly #made: Map<ResourceDefinition, Crd> = new Map();
  readonly #further: NonNullable<ClusterOptions["crds"]>;

  constructor({ crds = [] }: ClusterOptions) {
    this.#further = crds;
  }

  /** Those of the controllers' own kinds, their dependents' and the further ones. */
  of(controllers: readonly Compiled[]): Crd[] {
    const dependents = controllers
      .flatMap(({ options }) => [...(options.owns ?? []), ...(options.watches ?? [])])
      .map((entry): AnyResource => ("resource" in entry ? entry.resource : entry));
    const further = this.#further.map((entry): Crd => {
      const crd = "metadata" in entry ? (entry as unknown as Crd) : this.#once(entry, () => toCrd(entry));
      if (crd?.kind === "CustomResourceDefinition") return crd;
      throw new Error(`The option crds cannot install ${entry.kind}. Give its CRD, or the kind from defineResource.`);
    });
    const all = [
      ...controllers.map((controller) => this.#once(controller.resource, () => crdOf(controller))),
      ...dependents.map((resource) => this.#once(resource, () => toCrd(resource))),
      ...further,
    ].filter((crd) => crd !== undefined);
    return [...new Map(all.map((crd) => [crd.metadata.name, crd])).values()];
  }

  #once({ definition }: AnyResource, make: () => Crd): Crd | undefined {
    if (!definition) return undefined;
    const crd = this.#made.get(definition) ?? make();
    this.#made.set(definition, crd);
    return crd;
  }
}
