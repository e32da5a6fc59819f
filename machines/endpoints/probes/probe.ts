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

/** Where packets for a socket really go. A test maps its addresses to loopback with one. */
export type Route = (socket: Socket) => Socket;

export type Cancel = () => void;

/**
 * Makes one try, with no deadline, and returns what closes its socket. Later it calls `end` with an error, or with none
 * if the host is healthy. Only the first call counts. An observable for each probe would cost as much as its socket.
 */
export type Attempt = (end: (error?: unknown) => void) => Cancel;

/** An answer that is not a healthy one. Its message goes into status, so it never quotes the backend. */
export class Unhealthy extends Error {}
