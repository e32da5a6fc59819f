import type { Kind } from "../../resource/object.ts";
import type { RestClient } from "../transport/rest-client.ts";
import { ApiError, hasStatus } from "../errors.ts";

interface ResourceList {
  resources: { name: string; singularName?: string; kind: string; namespaced: boolean; shortNames?: string[] }[];
}

/** A kind as the server describes it. */
export interface ApiResource extends Required<Pick<Kind, "apiVersion" | "kind" | "location">> {
  hasStatus: boolean;
  /** Every name that kubectl would accept for the kind, in lower case. */
  names: string[];
}

export function toApiPath(apiVersion: string): string {
  return apiVersion.includes("/") ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

/** Asks the server about kinds. A kind that was found is remembered; a missing one is asked for again. */
export class Discovery {
  readonly #rest: RestClient;
  readonly #found: Map<string, Promise<ApiResource>> = new Map();

  constructor(rest: RestClient) {
    this.#rest = rest;
  }

  /** Rejects with a 404 if the server has no such kind. */
  describe({ apiVersion, kind }: Kind): Promise<ApiResource> {
    const key = `${apiVersion} ${kind}`;
    const known = this.#found.get(key);
    if (known) return known;
    const found = this.#listKinds(apiVersion).then((kinds) => {
      const served = kinds.find((candidate) => candidate.kind === kind);
      if (!served) throw new ApiError(404, "NotFound", `The cluster has no kind ${kind} in ${apiVersion}`);
      return served;
    });
    this.#found.set(key, found);
    found.catch(() => this.#found.delete(key));
    return found;
  }

  /** The kinds that a word such as `website`, `ws` or `websites.example.com` may mean. */
  async search(word: string): Promise<ApiResource[]> {
    const [name = "", ...domain] = word.toLowerCase().split(".");
    const { groups } = await this.#rest.request<{ groups: { name: string; versions: { groupVersion: string }[] }[] }>({
      path: "/apis",
    });
    const candidates = [{ name: "", versions: [{ groupVersion: "v1" }] }, ...groups].filter(
      (group) => domain.length === 0 || group.name === domain.join("."),
    );
    // An aggregated API that is down must not hide the others.
    const answers = await Promise.allSettled(
      candidates.map(async ({ versions }) => {
        const kinds = await Promise.all(versions.map(({ groupVersion }) => this.#listKinds(groupVersion)));
        return kinds.flat().find(({ names }) => names.includes(name));
      }),
    );
    return answers.flatMap((answer) => (answer.status === "fulfilled" && answer.value ? [answer.value] : []));
  }

  async #listKinds(apiVersion: string): Promise<ApiResource[]> {
    const { resources } = await this.#rest
      .request<ResourceList>({ path: toApiPath(apiVersion) })
      .catch((error: unknown): ResourceList => {
        if (hasStatus(error, 404)) return { resources: [] };
        throw error;
      });
    return resources
      .filter(({ name }) => !name.includes("/"))
      .map(({ name, singularName = "", kind, namespaced, shortNames = [] }) => ({
        apiVersion,
        kind,
        location: { plural: name, namespaced },
        hasStatus: resources.some((other) => other.name === `${name}/status`),
        names: [name, singularName, kind.toLowerCase(), ...shortNames].filter(Boolean),
      }));
  }
}
