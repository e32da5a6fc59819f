import type { Kind, KubeObject, LabelSelector, ObjectName } from "../../resource/object.ts";
import { formatSelector } from "../../resource/selector.ts";
import { RestClient, type ApiRequest, type CompletedRequest } from "../transport/rest-client.ts";
import type { Connection } from "../transport/connection.ts";
import { Discovery, toApiPath } from "./discovery.ts";
import { ifMissing } from "../errors.ts";
import type { Environment } from "../time.ts";

/** A set of objects that the server can list and watch. */
export interface Query {
  kind: Kind;
  /** All namespaces if absent. */
  namespace?: string | undefined;
  name?: string | undefined;
  selector?: LabelSelector | undefined;
  /** A field selector, for a query with no `name`. Caches ignore it. */
  fields?: string | undefined;
  metadataOnly?: boolean | undefined;
}

export interface Page<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[];
}

/** A request about one object. A `POST` goes to its collection, unless it names a subresource. */
export type ObjectRequest = Omit<ApiRequest, "path"> & { subresource?: "status" | "token" };

const PAGE_SIZE = 500;

/** Reads and writes objects by kind and name. It caches only the results of discovery. */
export class Client {
  readonly rest: RestClient;
  readonly discovery: Discovery;

  constructor(connection: Connection, environment: Environment, listener?: (exchange: CompletedRequest) => void) {
    this.rest = new RestClient(connection, environment, listener);
    this.discovery = new Discovery(this.rest);
  }

  /** Finds a kind's plural and scope, asking the server unless the kind carries them. */
  async locate(kind: Kind): Promise<NonNullable<Kind["location"]>> {
    return kind.location ?? (await this.discovery.describe(kind)).location;
  }

  async request<T = KubeObject>(kind: Kind, { name, namespace }: ObjectName, request: ObjectRequest = {}): Promise<T> {
    const { namespaced } = await this.locate(kind);
    if (namespaced && !namespace) throw new Error(`The ${kind.kind} "${name}" needs a namespace.`);
    const collection = await this.#collection(kind, namespace);
    const object = [collection, toPathSegment(name, "name"), request.subresource].filter(Boolean).join("/");
    const creates = request.method === "POST" && !request.subresource;
    return this.rest.request({ ...request, path: creates ? collection : object });
  }

  get<T = KubeObject>(kind: Kind, name: ObjectName, signal?: AbortSignal): Promise<T | undefined> {
    return this.request<T>(kind, name, { signal }).catch(ifMissing);
  }

  /**
   * Fetches one page of a consistent list, which reflects every write that finished before the first page was
   * requested.
   */
  async page(query: Query, token?: string, signal?: AbortSignal): Promise<Page<KubeObject>> {
    const request = await this.buildListRequest(query, "PartialObjectMetadataList");
    const { metadata, items } = await this.rest.request<Page<KubeObject>>({
      ...request,
      query: { ...request.query, limit: PAGE_SIZE, continue: token },
      isList: true,
      signal,
    });
    return { metadata, items: (items ?? []).map((item) => withKind(query.kind, item)) };
  }

  /** Asks for the version that etcd has reached. This needs no more rights than the query itself. */
  async version({ kind, namespace, name }: Query, signal?: AbortSignal): Promise<string> {
    const request = await this.buildListRequest(
      { kind, namespace, name, metadataOnly: true },
      "PartialObjectMetadataList",
    );
    const query = { ...request.query, limit: 1 };
    return (await this.rest.request<Page<KubeObject>>({ ...request, query, isList: true, signal })).metadata
      .resourceVersion;
  }

  async list(query: Query, signal?: AbortSignal): Promise<KubeObject[]> {
    let page = await this.page(query, undefined, signal);
    const objects = page.items;
    while (page.metadata.continue) {
      page = await this.page(query, page.metadata.continue, signal);
      objects.push(...page.items);
    }
    return objects;
  }

  /**
   * Builds the request that lists or watches what the query selects. `partial` is the kind to ask for if the query is
   * for metadata only.
   */
  async buildListRequest(query: Query, partial: string): Promise<ApiRequest> {
    const { kind, namespace, name, selector, fields, metadataOnly } = query;
    return {
      path: await this.#collection(kind, namespace),
      query: {
        labelSelector: formatSelector(selector),
        fieldSelector: name ? `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}` : fields,
      },
      accept: metadataOnly ? `application/json;as=${partial};g=meta.k8s.io;v=v1` : undefined,
    };
  }

  async #collection(kind: Kind, namespace: string | undefined): Promise<string> {
    const { plural, namespaced } = await this.locate(kind);
    const scope = namespaced && namespace ? `/namespaces/${toPathSegment(namespace, "namespace")}` : "";
    return `${toApiPath(kind.apiVersion)}${scope}/${plural}`;
  }
}

/**
 * Sets an object's `apiVersion` and `kind`. List items of built-in kinds lack them, and metadata-only objects have
 * others.
 */
export function withKind({ apiVersion, kind }: Kind, object: KubeObject): KubeObject {
  return Object.assign(object, { apiVersion, kind });
}

/**
 * Checks and escapes one segment of a path. The server decodes a path before it routes, so escaping alone would not
 * keep a name from reaching another object.
 */
function toPathSegment(text: string, what: string): string {
  if (typeof text !== "string" || /^\.{0,2}$|[/%]/.test(text)) {
    throw new Error(`${JSON.stringify(text)} is not a valid ${what} in Kubernetes.`);
  }
  return encodeURIComponent(text);
}
