import { type Outline, outlineIn } from "../core/outline.ts";
import { Client } from "../kube/client.ts";
import { connect } from "../kube/connect.ts";
import type { Served } from "../kube/discovery.ts";
import { hasStatus } from "../kube/errors.ts";
import { realEnvironment } from "../kube/time.ts";
import { groupOf, type KubeObject, keyOf } from "../resource/object.ts";
import { CRD } from "./install.ts";

export interface ConnectionFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

const ATTEMPTS = 10;

/** The kind and namespace that a command is aimed at. */
export class Scope {
  readonly client: Client;
  readonly kind: Served;
  readonly namespace: string | undefined;

  private constructor(client: Client, kind: Served, namespace: string) {
    this.client = client;
    this.kind = kind;
    this.namespace = kind.location.namespaced ? namespace : undefined;
  }

  /** `word` is any name that kubectl takes for a kind. */
  static async of(word: string, flags: ConnectionFlags): Promise<Scope> {
    const connection = await connect(flags);
    const client = new Client(connection, realEnvironment());
    const kinds = await client.discovery.search(word);
    const [kind] = kinds;
    if (!kind) {
      throw new Error(
        `The cluster has no kind "${word}". Check its name with \`kubectl api-resources\`, or install its CRD.`,
      );
    }
    // As in kubectl, a core kind wins over its namesakes.
    if (kinds.length > 1 && groupOf(kind) !== "") {
      throw new Error(`"${word}" may mean ${kinds.map(qualifiedName).join(" or ")}. Give one of those.`);
    }
    return new Scope(client, kind, flags.namespace ?? connection.namespace);
  }

  nameOf(name: string): string {
    return `${this.kind.kind} ${keyOf({ name, namespace: this.namespace })}`;
  }

  async read(name: string): Promise<KubeObject> {
    const object = await this.client.get(this.kind, { name, namespace: this.namespace });
    if (!object) {
      throw new Error(
        `There is no ${this.nameOf(name)}. Check its name${this.namespace ? ", and its namespace with -n" : ""}.`,
      );
    }
    return object;
  }

  /** The chart's outline, if the CRD has one and the user may read it. */
  async outline(): Promise<Outline | undefined> {
    try {
      return outlineIn((await this.client.request(CRD, { name: qualifiedName(this.kind) })).metadata.annotations);
    } catch (error) {
      if (hasStatus(error, 403, 404)) return undefined;
      throw error;
    }
  }

  /**
   * Applies the JSON patch that `edit` makes for the object, and starts over if another writer comes between.
   * Returns the object as written, or undefined if `edit` saw nothing to do.
   */
  async edit(
    name: string,
    edit: (object: KubeObject) => object[],
    subresource?: "status",
  ): Promise<KubeObject | undefined> {
    for (let attempt = 1; ; attempt++) {
      const object = await this.read(name);
      const operations = edit(object);
      if (operations.length === 0) return undefined;
      const body = [
        { op: "replace", path: "/metadata/resourceVersion", value: object.metadata.resourceVersion },
        ...operations,
      ];
      const query = { fieldManager: "kubactor", fieldValidation: "Strict" };
      try {
        return await this.client.request(this.kind, object.metadata, {
          method: "PATCH",
          patch: "json",
          subresource,
          query,
          body,
        });
      } catch (error) {
        // A path that another writer has removed is a 422, before the version is ever compared.
        const outdated =
          hasStatus(error, 409) ||
          (hasStatus(error, 422) &&
            (await this.read(name)).metadata.resourceVersion !== object.metadata.resourceVersion);
        if (!outdated || attempt === ATTEMPTS) throw error;
      }
    }
  }
}

/** Resolves `kind/name`. */
export async function targetOf(text: string, flags: ConnectionFlags): Promise<{ scope: Scope; name: string }> {
  const [kind, name, ...rest] = text.split("/");
  if (!kind || !name || rest.length > 0) {
    throw new Error(`Name the resource as kind/name, such as website/hello, not "${text}". A namespace goes after -n.`);
  }
  return { scope: await Scope.of(kind, flags), name };
}

function qualifiedName(kind: Served): string {
  return [kind.location.plural, groupOf(kind)].filter(Boolean).join(".");
}
