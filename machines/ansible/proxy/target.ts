import type { Connection } from "kubactor";
import { parseJsonObject } from "../json.ts";
import { get } from "./upstream.ts";
import type { ObjectScope } from "./observer.ts";

/** The stored objects that a request is about. */
export interface RequestTarget extends ObjectScope {
  /** The URL path of their collection. */
  collection: string;
  name: string | undefined;
  subresource: string | undefined;
}

interface DiscoveredResource {
  name: string;
  kind: string;
  verbs?: string[];
}

// `namespaces/a/status` is a subresource of the Namespace a, not a collection in that namespace.
const PATH =
  /^(\/api\/v1|\/apis\/[^/]+\/[^/]+)(?:\/namespaces\/([^/]+)(?!\/(?:status|finalize)$))?\/([^/]+)(?:\/([^/]+)(?:\/(.+))?)?\/?$/;

/** Works out from a request's path which objects it is about, using the API server's discovery for their kind. */
export class TargetResolver {
  readonly #connection: Connection;
  readonly #discovered: Map<string, DiscoveredResource[]> = new Map();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Returns undefined for a path that names no stored objects, such as discovery or a TokenReview. */
  async resolve(pathname: string, signal: AbortSignal): Promise<RequestTarget | undefined> {
    const [, root, namespace, plural, name, subresource] = PATH.exec(pathname) ?? [];
    if (!root) return undefined;
    const find = (): DiscoveredResource | undefined =>
      this.#discovered.get(root)?.find((served) => served.name === plural);
    // A playbook may have just installed the kind.
    if (!find()) await this.#discover(root, signal);
    const { kind = "", verbs = [] } = find() ?? {};
    if (!["get", "list", "watch"].every((verb) => verbs.includes(verb))) return undefined;
    const collection = [root, ...(namespace ? ["namespaces", namespace] : []), plural].join("/");
    const apiVersion = root.replace(/^\/apis?\//, "");
    return { apiVersion, kind, namespace, collection, name: name && decodeURIComponent(name), subresource };
  }

  async #discover(root: string, signal: AbortSignal): Promise<void> {
    const { status, body } = await get(this.#connection, root, signal);
    if (status === 200) this.#discovered.set(root, (parseJsonObject(body)?.resources ?? []) as DiscoveredResource[]);
    // Forwarding the request without knowing its kind could create an object with no owner.
    else if (status !== 404) throw new Error(`it answered ${status} to a request for ${root}`);
  }
}

export function buildObjectPath({ collection, name = "" }: RequestTarget): string {
  return `${collection}/${encodeURIComponent(name)}`;
}
