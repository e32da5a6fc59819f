import { type DestinationStream, type Logger, pino, stdTimeFunctions } from "pino";

/**
 * How many bytes of the log may be buffered for a reader that has stopped reading. Further lines are dropped and
 * counted.
 */
const BACKLOG_LIMIT = 4 * 1024 * 1024;

export interface LogFlags {
  zapEncoder?: "json" | "console";
  zapTimeEncoding?: string;
}

/** The encodings of time that are numbers. The others are all RFC 3339. */
const NUMERIC_TIMES: Record<string, () => string> = {
  epoch: () => `,"time":${Date.now() / 1000}`,
  millis: stdTimeFunctions.epochTime,
  nano: () => `,"time":${Date.now()}000000`,
  nanos: () => `,"time":${Date.now()}000000`,
};

/**
 * Creates the logger, which writes to standard error. Unless the flags choose a format, it writes readable lines to a
 * terminal and JSON lines elsewhere.
 */
export async function createLogger(
  level: string,
  { zapEncoder, zapTimeEncoding = "" }: LogFlags = {},
): Promise<Logger> {
  const isJson = zapEncoder ? zapEncoder === "json" : !process.stderr.isTTY;
  const timestamp = (isJson && NUMERIC_TIMES[zapTimeEncoding]) || stdTimeFunctions.isoTime;
  const options = { level, base: undefined, timestamp };
  if (isJson) {
    const stream = openStandardError((count) => log.warn(`${count} log lines were dropped, since nothing read them.`));
    const log: Logger = pino({ ...options, formatters: { level: (label) => ({ level: label }) } }, stream);
    return log;
  }
  const { build } = await import("pino-pretty");
  const { printable } = await import("./terminal.ts");
  const messageFormat = ({ object, msg }: Record<string, unknown>): string =>
    printable([object, msg].filter(Boolean).join(": "));
  const ignore = "controller,object,state";
  return pino(
    options,
    build({
      destination: process.stderr.isTTY ? 2 : process.stderr,
      sync: true,
      singleLine: true,
      translateTime: "SYS:HH:MM:ss",
      ignore,
      messageFormat,
    }),
  );
}

/**
 * Batches the lines of one turn of the event loop into one write. It uses Node's own stream, which never blocks on a
 * full pipe.
 */
function openStandardError(onDropped: (count: number) => void): DestinationStream {
  let lines = "";
  let dropped = 0;
  const flush = (): void => {
    if (lines) process.stderr.write(lines);
    lines = "";
  };
  process.on("exit", flush);
  process.stderr.on("drain", () => {
    const count = dropped;
    dropped = 0;
    if (count > 0) onDropped(count);
  });
  return {
    write(line: string): void {
      if (process.stderr.writableLength > BACKLOG_LIMIT) {
        dropped++;
        return;
      }
      if (!lines) setImmediate(flush);
      lines += line;
    },
  };
}
