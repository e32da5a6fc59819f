import type { Writer } from "../../kube/cache/caching-client.ts";
import type { Change } from "../../resource/kube.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName } from "../../resource/object.ts";

/** A change of a dependent, on its way to an actor. */
export interface DependentChange {
  change: Change<KubeObject>;
  /** If true, it raises `dependents.changed`. Otherwise it only has `always` and status evaluated again. */
  raisesEvent: boolean;
}

/**
 * Passes on the changes of one actor's dependents, except those that the actor's own writes have caused.
 * A watch may report a write before the answer to that write arrives. So while an object is being written, its changes
 * wait for the answer, which tells whether they are the actor's own.
 */
export class SelfWriteFilter {
  readonly #deliver: (change: DependentChange) => void;
  /** The writes under way, each with the changes of its object that have arrived meanwhile. */
  #writes: { key: string; waiting: DependentChange[] }[] = [];

  constructor(deliver: (change: DependentChange) => void) {
    this.#deliver = deliver;
  }

  get isWriting(): boolean {
    return this.#writes.length > 0;
  }

  receive(received: DependentChange): void {
    const { object } = received.change;
    const write = this.#writes.find(({ key }) => key === formatKey(object, object.metadata));
    if (write) write.waiting.push(received);
    else this.#deliver(received);
  }

  /** The changes that writes through the result cause are filtered out. `signal` aborts those writes. */
  createWriter(signal: AbortSignal): Required<Writer> {
    return {
      signal,
      writing: (kind, name) => {
        const write = { key: formatKey(kind, name), waiting: [] as DependentChange[] };
        this.#writes.push(write);
        return (isOwnWrite) => {
          this.#writes = this.#writes.filter((other) => other !== write);
          for (const received of write.waiting) if (!isOwnWrite(received.change)) this.receive(received);
        };
      },
    };
  }
}

function formatKey({ apiVersion, kind }: Kind, name: ObjectName): string {
  return `${apiVersion} ${kind} ${keyOf(name)}`;
}
