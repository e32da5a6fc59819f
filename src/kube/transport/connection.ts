import type { Duplex } from "node:stream";
import type { Credentials } from "../config/credentials.ts";

/** One HTTP request to the API server. */
export interface HttpRequest {
  method: string;
  /** From the server's root, with its query, already encoded. */
  path: string;
  headers?: Record<string, string>;
  body?: string;
  /** Ends the request, also while its body is being read. */
  signal?: AbortSignal;
  /** Set for a watch, which gets a connection of its own so that it never delays other requests. */
  longLived?: boolean;
  /** The answer may be large, so the server may compress it. The response's `body` is plain text all the same. */
  compressible?: boolean | undefined;
  /** A bearer token to send in place of all the connection's own credentials. */
  token?: string | undefined;
  /**
   * The encoding of the request's and the response's body. With `latin1` each character is one byte, so any content
   * passes unchanged.
   */
  encoding?: "utf8" | "latin1";
}

/** The server's answer, of any status. Read `body` to its end or abort the request, or its connection stays taken. */
export interface HttpResponse {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** Text in chunks of any size. It throws if the answer is cut short. */
  body: AsyncIterable<string>;
  /** With status 101, as for `exec`: the upgraded connection, which is the caller's to close. */
  socket?: Duplex | undefined;
}

/**
 * An authenticated connection to one API server. It has no timeouts, and repeats a request only to renew its
 * credentials or the certificate authority.
 */
export interface Connection {
  /** The server's URL. */
  readonly server: string;
  /** How the server's certificate is checked, for handing on to another program. `ca` is PEM. */
  readonly trust: { ca?: string | undefined; insecure?: boolean | undefined; serverName?: string | undefined };
  /** The namespace of the kubeconfig's context or of the service account, else `default`. */
  readonly namespace: string;
  /** @internal What another HTTP client needs to reach the same server. Absent if the server is simulated. */
  readonly access?: { proxy: URL | undefined; credentials(): Promise<Credentials> } | undefined;
  /** Resolves once the headers have arrived, and rejects if there is no answer. */
  send(request: HttpRequest): Promise<HttpResponse>;
  /** @internal Drops every open connection. */
  close(): void;
}
