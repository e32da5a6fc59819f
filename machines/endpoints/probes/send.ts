import { getSystemErrorMap } from "node:util";
import { probeGrpc } from "./grpc.ts";
import { probeHttp } from "./http.ts";
import { type Attempt, type Cancel, type Probe, type SocketRoute, type Socket, Unhealthy } from "./probe.ts";
import { probeTcp } from "./tcp.ts";
import { probeUdp } from "./udp.ts";

export type ProbeResult =
  | { is: "success" }
  /**
   * `silent` means that the probe timed out. `unsent` means that the operator lacked the resources to send it, which
   * says nothing about the host.
   */
  | { is: "failure" | "silent" | "unsent"; failure: string };

/** Prepares a probe of a socket. The function that it returns is called each time that the probe is sent. */
export type Transport = (socket: Socket, probe: Probe) => Attempt;

/** Failures are cut to this length, so that those of the largest allowed resource fit into its context. */
const LONGEST_FAILURE = 72;
const OUT_OF_RESOURCES = ["EMFILE", "ENFILE", "ENOBUFS", "ENOMEM"];
const SYSTEM_ERRORS = new Map(getSystemErrorMap().values());

/** Creates the transport that sends real probes over the network. */
export function network(route: SocketRoute = (socket) => socket): Transport {
  return (socket, probe) =>
    probe.kind === "http"
      ? probeHttp(socket, probe, route)
      : probe.kind === "grpc"
        ? probeGrpc(socket, probe.service, route)
        : probe.kind === "udp"
          ? probeUdp(route(socket), probe.data)
          : probeTcp(route(socket));
}

/**
 * Sends one probe. Unless the probe is cancelled, `onResult` is called exactly once: asynchronously, within `timeout`
 * milliseconds, and after the socket has been closed.
 */
export function sendProbe(
  attempt: Attempt,
  timeout: number,
  timers: { after(delay: number, action: () => void): Cancel },
  onResult: (result: ProbeResult) => void,
): Cancel {
  let isOver = false;
  let close: Cancel | undefined;
  const cancel = (): void => {
    if (isOver) return;
    isOver = true;
    cancelTimeout();
    close?.();
  };
  const end = (result: ProbeResult): void => {
    if (isOver) return;
    cancel();
    onResult(result);
  };
  const cancelTimeout = timers.after(timeout, () =>
    end({ is: "silent", failure: `no answer within ${timeout / 1000}s` }),
  );
  try {
    close = attempt((error) => end(error ? classifyError(error) : { is: "success" }));
  } catch (error) {
    // This runs in a timer, where an uncaught error would end the process.
    queueMicrotask(() => end(classifyError(error)));
  }
  return cancel;
}

/** Describes an error by its code alone, because Node's messages name local ports and quote the peer. */
function classifyError(error: unknown): ProbeResult {
  const code = String((error as { code?: string | number }).code ?? "the connection failed");
  const failure = error instanceof Unhealthy ? error.message : describe(code);
  return { is: OUT_OF_RESOURCES.includes(code) ? "unsent" : "failure", failure: failure.slice(0, LONGEST_FAILURE) };
}

function describe(code: string): string {
  if (code.startsWith("HPE_")) return `the answer is not valid HTTP (${code})`;
  if (code.startsWith("ERR_HTTP2_")) return `the answer is not valid gRPC (${code})`;
  return /^(EPROTO$|ERR_SSL_|ERR_TLS_)/.test(code) ? `TLS failed (${code})` : (SYSTEM_ERRORS.get(code) ?? code);
}
