import type { Writer } from "../../kube/cache/caching-client.ts";
import type { Change } from "../../resource/kube.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName } from "../../resource/object.ts";

/** A change of a dependent, on its way to an actor. */
export interface DependentChange {
  change: Change<KubeObject>;
  /** Whether it raises `dependents.changed`, or only re-evaluates `always` and status. */
  raises: boolean;
}

/**
 * Passes on the changes of an actor's dependents, except the echoes of its own writes. A watch may report a write
 * before the write's own answer arrives, so changes to an object that is being written wait for that answer.
 */
export class SelfWriteFilter {
  readonly #deliver: (news: DependentChange) => void;
  #writes: { key: string; waiting: DependentChange[] }[] = [];

  constructor(deliver: (news: DependentChange) => void) {
    this.#deliver = deliver;
  }

  receive(news: DependentChange): void {
    const { object } = news.change;
    const write = this.#writes.find(({ key }) => key === idOf(object, object.metadata));
    if (write) write.waiting.push(news);
    else this.#deliver(news);
  }

  /** The writer for requests that `signal` may end. */
  writer(signal: AbortSignal): Required<Writer> {
    return {
      signal,
      writing: (kind, name) => {
        const write = { key: idOf(kind, name), waiting: [] as DependentChange[] };
        this.#writes.push(write);
        return (isEcho) => {
          this.#writes = this.#writes.filter((other) => other !== write);
          for (const news of write.waiting) if (!isEcho(news.change)) this.receive(news);
        };
      },
    };
  }
}

function idOf({ apiVersion, kind }: Kind, name: ObjectName): string {
  return `${apiVersion} ${kind} ${keyOf(name)}`;
}
