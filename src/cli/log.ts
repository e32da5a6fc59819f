import { type DestinationStream, type Logger, pino, destination, stdTimeFunctions } from "pino";

/** JSON lines on standard error, or readable ones if that is a terminal. */
export async function createLogger(level: string): Promise<Logger> {
  const options = { level, base: undefined, timestamp: stdTimeFunctions.isoTime };
  if (!process.stderr.isTTY) {
    return pino({ ...options, formatters: { level: (label) => ({ level: label }) } }, batched());
  }
  const { build } = await import("pino-pretty");
  const { printable } = await import("./terminal.ts");
  const messageFormat = ({ object, msg }: Record<string, unknown>): string =>
    printable([object, msg].filter(Boolean).join(": "));
  const ignore = "controller,object,state";
  return pino(
    options,
    build({ destination: 2, sync: true, singleLine: true, translateTime: "SYS:HH:MM:ss", ignore, messageFormat }),
  );
}

/** One write for all the lines of a turn of the event loop. */
function batched(): DestinationStream {
  const stream = destination({ dest: 2, sync: true });
  let lines = "";
  const flush = (): void => {
    if (lines) stream.write(lines);
    lines = "";
  };
  process.on("exit", flush);
  return {
    write(line: string): void {
      if (!lines) setImmediate(flush);
      lines += line;
    },
  };
}
