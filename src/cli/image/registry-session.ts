import type { IncomingMessage } from "node:http";
import { setTimeout } from "node:timers/promises";
import { z } from "zod";
import { shorten } from "../../resource/errors.ts";
import { ConnectionError, type HttpRequest, isLoopback, sendRequest } from "./http.ts";
import { parseJson, readDocument } from "./oci.ts";
import { DOCKER_HUB, type Reference } from "./reference.ts";
import { answerChallenge, type Authorization, type AuthOptions, checkDestination } from "./registry-auth.ts";

interface RegistryRequest extends Omit<HttpRequest, "url"> {
  /** A path below the repository's, or an address that the registry gave. */
  target: string | URL;
  /** The statuses that are not failures. */
  accepted: readonly number[];
  /** What the request is for, as in "Cannot push x". */
  purpose: string;
}

export type RegistryResponse = IncomingMessage & { /** Where it leads. */ location?: URL };

const MAX_REDIRECTS = 5;
const RETRY_DELAYS = [200, 1000, 4000];
const PASSING_STATUSES = [408, 429, 500, 502, 503, 504];
const PASSING_CODES = ["ECONNRESET", "EPIPE", "ETIMEDOUT", "EAI_AGAIN"];

const errorsSchema = z.object({ errors: z.array(z.object({ message: z.string() })) });

/** The registry has failed in a way that may pass. */
class PassingError extends Error {}

/** Runs `work` again, up to three times, if a connection breaks or the registry is briefly unavailable. */
export async function retryPassingErrors<T>(work: () => Promise<T>): Promise<T> {
  for (const delay of RETRY_DELAYS) {
    try {
      return await work();
    } catch (error) {
      const { code = "" } = error as NodeJS.ErrnoException;
      if (!(error instanceof PassingError) && !PASSING_CODES.includes(code)) throw error;
      await setTimeout(delay);
    }
  }
  return work();
}

/**
 * Sends requests to one repository. It logs in when the registry asks for that, and sends the login or token to the
 * registry's own origin alone: not to where a redirect or an upload leads.
 */
export class RegistrySession {
  readonly #reference: Reference;
  readonly #scopes: readonly string[];
  readonly #options: AuthOptions;
  #home: Promise<URL> | undefined;
  #authorization: Authorization | undefined;

  constructor(reference: Reference, scopes: readonly string[], options: AuthOptions) {
    this.#reference = reference;
    this.#scopes = scopes;
    this.#options = options;
  }

  async request({ target, accepted, purpose, ...rest }: RegistryRequest): Promise<RegistryResponse> {
    const { registry, repository } = this.#reference;
    const home = await (this.#home ??= this.#findHome());
    let url = new URL(target, `${home.origin}/v2/${repository}/`);
    let hasAnswered = false;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; ) {
      const isHome = checkDestination(url, home).origin === home.origin;
      const authorization = isHome ? this.#authorization?.header : undefined;
      const headers = { ...rest.headers, ...(authorization && { authorization }) };
      const response = await sendRequest({ ...rest, url, headers }, this.#options.env);
      const { statusCode: status = 0 } = response;
      const location = (response.headers.location && URL.parse(response.headers.location, url.href)) || undefined;
      if (accepted.includes(status)) return Object.assign(response, { location });

      const content = await readDocument(response);
      if (status === 401 && isHome && !hasAnswered) {
        hasAnswered = true;
        this.#authorization = await answerChallenge({ registry, home, scopes: this.#scopes }, response, this.#options);
      } else if (location && [301, 302, 303, 307, 308].includes(status)) {
        url = location;
        redirects++;
      } else {
        throw this.#describeRefusal(`Cannot ${purpose}: ${url.host} answered ${status}`, status, content);
      }
    }
    throw new Error(`Cannot ${purpose}: ${registry} redirects more than ${MAX_REDIRECTS} times.`);
  }

  /** As for Docker, only a registry on loopback may speak plain HTTP. */
  async #findHome(): Promise<URL> {
    const { registry } = this.#reference;
    const url = new URL(`https://${registry === DOCKER_HUB ? "registry-1.docker.io" : registry}/v2/`);
    if (!isLoopback(url)) return url;
    try {
      (await sendRequest({ url }, this.#options.env)).resume();
      return url;
    } catch (error) {
      const code = error instanceof ConnectionError ? error.code : undefined;
      const lacksTls = /^(EPROTO|ECONNRESET|ERR_SSL_(WRONG_VERSION|PACKET_LENGTH).*)$/.test(code ?? "");
      if (lacksTls || (code === "ECONNREFUSED" && !url.port)) return new URL(`http://${registry}/v2/`);
      throw error;
    }
  }

  #describeRefusal(summary: string, status: number, content: Buffer): Error {
    const { header, advice } = this.#authorization ?? {};
    const said = errorsSchema.safeParse(parseJson(content)).data?.errors[0]?.message;
    const shown = said && header ? said.replaceAll(header.replace(/^\w+ /, ""), "[hidden]") : said;
    const next = advice && (status === 401 || status === 403) ? ` ${advice}` : "";
    const message = `${summary}${shown ? ` (${shorten(shown, 200)})` : ""}.${next}`;
    return PASSING_STATUSES.includes(status) ? new PassingError(message) : new Error(message);
  }
}
