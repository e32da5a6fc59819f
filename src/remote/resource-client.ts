import { CHART_ANNOTATION, type Outline, parseOutline } from "../core/outline/format.ts";
import type { Client } from "../kube/client/client.ts";
import { ApiError, hasStatus } from "../kube/errors.ts";
import { CRD } from "../resource/crd/crd.ts";
import { groupOf, type Kind, type KubeObject, keyOf } from "../resource/object.ts";

/** A kind whose plural and scope are known. */
export type LocatedKind = Kind & Required<Pick<Kind, "location">>;

const ATTEMPTS = 10;
/** The API server puts the names of the policy and its binding before the policy's own message. */
const COMMAND_POLICY_DENIAL = /ValidatingAdmissionPolicy 'commands\..*? denied request: (.*)/;

/** Reads and edits the objects of one kind in one namespace, for the command line and the visualizer. */
export class ResourceClient {
  readonly client: Client;
  readonly kind: LocatedKind;
  readonly namespace: string | undefined;

  constructor(client: Client, kind: LocatedKind, namespace: string | undefined) {
    this.client = client;
    this.kind = kind;
    this.namespace = kind.location.namespaced ? namespace : undefined;
  }

  /** How a message names an object, such as `Website default/blog`. */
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
    const crd = await this.client.request(CRD, { name: qualifiedName(this.kind) }).catch((error: unknown) => {
      if (!hasStatus(error, 403, 404)) throw error;
    });
    try {
      return parseOutline(crd?.metadata.annotations?.[CHART_ANNOTATION] ?? "");
    } catch {
      return undefined;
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
        const denial = hasStatus(error, 403) ? COMMAND_POLICY_DENIAL.exec(error.message)?.[1] : undefined;
        if (denial) throw new ApiError(403, "Forbidden", `${this.nameOf(name)} was not changed. ${denial}`);
        // If another writer has removed a path, the server answers 422 before it compares the version.
        const outdated =
          hasStatus(error, 409) ||
          (hasStatus(error, 422) &&
            (await this.read(name)).metadata.resourceVersion !== object.metadata.resourceVersion);
        if (!outdated || attempt === ATTEMPTS) throw error;
      }
    }
  }
}

/** The name of a kind's CRD, such as `websites.example.com`. */
export function qualifiedName(kind: LocatedKind): string {
  return [kind.location.plural, groupOf(kind)].filter(Boolean).join(".");
}
