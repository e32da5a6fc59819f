const REREAD_MS = 60_000;

/** OpenSSL's codes for a server's certificate that the authority does not vouch for. */
const UNTRUSTED = /^(CERT_|UNABLE_TO_(GET_ISSUER|VERIFY)_|(DEPTH_ZERO_)?SELF_SIGNED_CERT)/;

/** Whether a request failed on the server's certificate. That happens in the handshake, before anything is sent. */
export function isUntrusted(error: unknown): boolean {
  return UNTRUSTED.test(String((error as NodeJS.ErrnoException | undefined)?.code));
}

/**
 * Keeps a cluster's `ca` up to date with the file that it came from. It has no timer: requests ask it to read again, and
 * concurrent ones share that read. If the file is missing or half written, the last authority stays.
 */
export class AuthorityReloader {
  readonly #cluster: { ca?: string };
  readonly #read: () => Promise<string | undefined>;
  readonly #now: () => number;
  #readAt: number;
  #reading: Promise<void> | undefined;

  constructor(cluster: { ca?: string }, read: () => Promise<string | undefined>, now: () => number) {
    this.#cluster = cluster;
    this.#read = read;
    this.#now = now;
    this.#readAt = now();
  }

  /** Whether the last read is a minute old. An authority that has been removed must not stay trusted. */
  get isDue(): boolean {
    return this.#now() >= this.#readAt + REREAD_MS;
  }

  reload(): Promise<void> {
    this.#reading ??= this.#read()
      .catch(() => undefined)
      .then((ca) => {
        this.#cluster.ca = ca ?? this.#cluster.ca;
        this.#readAt = this.#now();
        this.#reading = undefined;
      });
    return this.#reading;
  }
}
