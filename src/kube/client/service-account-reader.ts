import { ServiceAccount } from "../../resource/built-in.ts";
import { type Kind, type KubeObject, keyOf, type ObjectName } from "../../resource/object.ts";
import type { Client } from "./client.ts";
import { hasStatus } from "../errors.ts";

const LIFETIME_SECONDS = 3600;
/** The part of its lifetime for which a token is used. */
const USED_FOR = 0.8;

/** Reads objects with the rights of ServiceAccounts. Their tokens are kept in memory, and never leave this class. */
export class ServiceAccountReader {
  readonly #client: Client;
  /** The tokens in the order in which they were issued, which is also the order in which they expire. */
  readonly #tokens: Map<string, { token: string; until: number }> = new Map();

  constructor(client: Client) {
    this.#client = client;
  }

  /** Gets a token for the account. It rejects if there is no such account, or if we may not request its token. */
  async admit(account: ObjectName, signal?: AbortSignal): Promise<void> {
    await this.#ensureToken(account, signal);
  }

  async read(account: ObjectName, kind: Kind, name: ObjectName, signal?: AbortSignal): Promise<KubeObject> {
    const attempt = async (): Promise<KubeObject> =>
      this.#client.request(kind, name, { signal, token: await this.#ensureToken(account, signal) });
    return attempt().catch((error: unknown) => {
      if (!hasStatus(error, 401)) throw error;
      // A token becomes invalid when its account is deleted, and a new account may have the same name by now.
      this.#tokens.delete(keyOf(account));
      return attempt();
    });
  }

  async #ensureToken(account: ObjectName, signal: AbortSignal | undefined): Promise<string> {
    const now = this.#client.rest.environment.clock.now();
    for (const [key, { until }] of this.#tokens) {
      if (until > now) break;
      this.#tokens.delete(key);
    }
    const known = this.#tokens.get(keyOf(account));
    if (known) return known.token;
    const { status } = await this.#client.request<{ status: { token: string } }>(ServiceAccount, account, {
      method: "POST",
      subresource: "token",
      body: {
        apiVersion: "authentication.k8s.io/v1",
        kind: "TokenRequest",
        spec: { expirationSeconds: LIFETIME_SECONDS },
      },
      signal,
    });
    this.#tokens.set(keyOf(account), { token: status.token, until: now + LIFETIME_SECONDS * 1000 * USED_FOR });
    return status.token;
  }
}
