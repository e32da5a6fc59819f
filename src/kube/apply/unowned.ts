import type { Draft, Kind, KubeObject, ObjectName, UnknownObject } from "../../resource/object.ts";
import type { ApplyBody } from "./apply-body.ts";
import { hasStatus } from "../errors.ts";
import type { ObjectWriter } from "./object-writer.ts";
import { withEncodedData } from "./secrets.ts";
import type { CachingClient, Writer } from "../cache/caching-client.ts";

/**
 * Implements `kube.unowned`: it writes objects that have no owner, with the same field manager and default namespace as
 * children.
 */
export class Unowned {
  readonly #client: CachingClient;
  readonly #objects: ObjectWriter;
  readonly #writer: Writer;

  constructor(client: CachingClient, objects: ObjectWriter, writer: Writer) {
    this.#client = client;
    this.#objects = objects;
    this.#writer = writer;
  }

  async apply(kind: Kind, draft: Draft<UnknownObject>): Promise<KubeObject> {
    return this.#objects.apply(kind, await this.#buildBody(kind, draft));
  }

  async create(kind: Kind, draft: Draft<UnknownObject>): Promise<KubeObject> {
    const body = await this.#buildBody(kind, draft);
    const { signal } = this.#writer;
    const existing = await this.#client.get(kind, body.metadata, signal);
    if (existing) return existing;
    return this.#objects.write(kind, body.metadata, { method: "POST", body }).catch((error: unknown) => {
      if (hasStatus(error, 409)) return this.#client.uncached.request(kind, body.metadata, { signal });
      throw error;
    });
  }

  async delete(kind: Kind, name: ObjectName): Promise<boolean> {
    const live = await this.#client.get(kind, name, this.#writer.signal);
    return !live || this.#client.delete(kind, live.metadata, this.#writer);
  }

  async #buildBody({ apiVersion, kind, location }: Kind, draft: Draft<UnknownObject>): Promise<ApplyBody> {
    const name = await this.#objects.place(
      { apiVersion, kind, location },
      draft.metadata.name,
      draft.metadata.namespace,
    );
    return withEncodedData({ ...draft, apiVersion, kind, metadata: { ...draft.metadata, ...name } });
  }
}
