import { basename, relative } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { DevProblem } from "../../../visualizations/protocol/diagnostics.ts";
import type { Client } from "../../kube/client/client.ts";
import { print } from "../terminal.ts";
import { applyFile } from "./examples.ts";

/** The API server uses a CRD's new schema a moment after it has stored it. These are the waits between attempts. */
const SCHEMA_DELAYS = [100, 300, 600];

/** The files in the modules' `examples/` folders. One that is refused is tried again until it has been applied. */
export class ExampleFiles {
  readonly #client: Client;
  readonly #saved: Set<string> = new Set();
  /** Why each file was last refused. */
  readonly #refused: Map<string, string> = new Map();

  constructor(client: Client) {
    this.#client = client;
  }

  get problems(): DevProblem[] {
    return [...this.#refused].map(([file, message]) => ({ subject: "example", message, file: relative(".", file) }));
  }

  markSaved(file: string): void {
    this.#saved.add(file);
  }

  forget(file: string): void {
    this.#saved.delete(file);
    this.#refused.delete(file);
  }

  /** Applies the files that have been saved. If the CRDs have just been installed again, also those that were refused. */
  async apply({ afterReload }: { afterReload: boolean }): Promise<void> {
    const files = new Set([...this.#saved, ...(afterReload ? this.#refused.keys() : [])]);
    this.#saved.clear();
    const waits = afterReload ? [...SCHEMA_DELAYS] : [];
    for (const file of files) {
      let { names, errors } = await applyFile(this.#client, file);
      while (errors.length > 0 && waits.length > 0) {
        await delay(waits.shift());
        ({ names, errors } = await applyFile(this.#client, file));
      }
      if (errors.length > 0) this.#refused.set(file, errors.join(" "));
      else this.#refused.delete(file);
      for (const error of errors) print(error);
      print(`Applied ${names.join(", ") || "nothing"} from ${basename(file)}.`);
    }
  }
}
