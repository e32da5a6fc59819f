import type { CompiledController } from "../../core/controller.ts";
import { observe, observeWithoutEdit, type ResourceView } from "../../core/step/observe.ts";
import { findSizeFault, type KubeObject } from "../../resource/object.ts";

/** Remembers one object's last valid spec, so that its machine can go on after an invalid edit. A restart forgets it. */
export class LastValidSpec {
  /** The latest version of the object whose spec could be used. */
  #object: KubeObject | undefined;
  /** The fingerprint of that version, once it has been observed. */
  #fingerprint: string | undefined;

  /** Returns what the object means to its controller. A valid spec is remembered, and stands in for a later invalid one. */
  observe(controller: CompiledController, object: KubeObject): ResourceView {
    const view = observe(controller, object, object === this.#object ? this.#fingerprint : undefined);
    if (!view.invalid) [this.#object, this.#fingerprint] = [object, view.fingerprint];
    return view.invalid && this.#object ? observeWithoutEdit(controller, object, this.#object, view) : view;
  }

  /** Swaps in a later version that has the same spec, so that the earlier one need not stay in memory. */
  refresh(object: KubeObject): void {
    const { generation } = object.metadata;
    const hasSameSpec = generation && generation === this.#object?.metadata.generation && !findSizeFault(object);
    if (hasSameSpec && object !== this.#object) [this.#object, this.#fingerprint] = [object, undefined];
  }
}
