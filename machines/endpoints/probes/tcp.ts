import { connect } from "node:net";
import type { Attempt, Socket } from "./probe.ts";

/** Probes by opening a TCP connection. */
export function probeTcp(to: Socket): Attempt {
  return (end) => {
    const socket = connect(to, () => end()).on("error", end);
    return () => socket.destroy();
  };
}
