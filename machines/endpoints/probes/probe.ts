/** What to send to a host to find out whether it is healthy. */
export type Probe =
  /** The path starts with a slash, and the headers' names are in lower case. */
  | { kind: "http"; scheme: string; path: string; headers: Record<string, string[]> }
  | { kind: "tcp" }
  | { kind: "udp"; data: Buffer }
  | { kind: "grpc"; service: string };

export interface Socket {
  host: string;
  port: number;
}

/** Maps a socket to the one that is really contacted. Tests use it to send probes to loopback. */
export type SocketRoute = (socket: Socket) => Socket;

export type Cancel = () => void;

/**
 * Starts one probe, with no deadline, and returns a function that closes its socket. It later calls `end` with an
 * error, or with none if the host is healthy. Only the first call of `end` counts.
 *
 * It is a plain callback, because an observable for each probe would cost as much as the socket does.
 */
export type Attempt = (end: (error?: unknown) => void) => Cancel;

/** The host answered, but is not healthy. The message goes into status, so it must never quote the backend. */
export class Unhealthy extends Error {}
