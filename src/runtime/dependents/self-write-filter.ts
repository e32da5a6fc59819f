import type { Writer } from "../../kube/cache/caching-client.ts";
import type { Change } from "../../resource/kube.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName } from "../../resource/object.ts";

/** A change of a dependent, on its way to an actor. */
export interface DependentChange {
  change: Change<KubeObject>;
  /** If true, it raises `dependents.changed`. Otherwise it only has `always` and status evaluated again. */
  raisesEvent: boolean;
}

interface ChangeReceiver {
  dependentChanged(change: DependentChange): void;
}

/**
 * Passes on the changes of one actor's dependents, except those that the actor's own writes have caused.
 * A watch may report a write before the answer to that write arrives. So while an object is being written, its changes
 * wait for the answer, which tells whether they are the actor's own.
 */
export class SelfWriteFilter implements Required<Writer> {
  /** Aborts the writes that are made with the filter itself as their writer. */
  readonly signal: AbortSignal;
  readonly #receiver: ChangeReceiver;
  /** The writes under way, each with the changes of its object that have arrived meanwhile. Absent if there are none. */
  #writes: { key: string; waiting: DependentChange[] }[] | undefined;

  constructor(receiver: ChangeReceiver, signal: AbortSignal) {
    this.#receiver = receiver;
    this.signal = signal;
  }

  get isWriting(): boolean {
    return this.#writes !== undefined;
  }

  receive(received: DependentChange): void {
    const { object } = received.change;
    const write = this.#writes?.find(({ key }) => key === formatKey(object, object.metadata));
    if (write) write.waiting.push(received);
    else this.#receiver.dependentChanged(received);
  }

  writing(kind: Kind, name: ObjectName): ReturnType<Required<Writer>["writing"]> {
    const write = { key: formatKey(kind, name), waiting: [] as DependentChange[] };
    (this.#writes ??= []).push(write);
    return (isOwnWrite) => {
      const others = this.#writes?.filter((other) => other !== write);
      this.#writes = others?.length ? others : undefined;
      for (const received of write.waiting) if (!isOwnWrite(received.change)) this.receive(received);
    };
  }

  /** Returns a writer whose writes are filtered out too, and which another signal aborts. */
  createWriter(signal: AbortSignal): Required<Writer> {
    return { signal, writing: (kind, name) => this.writing(kind, name) };
  }
}

function formatKey({ apiVersion, kind }: Kind, name: ObjectName): string {
  return `${apiVersion} ${kind} ${keyOf(name)}`;
}
