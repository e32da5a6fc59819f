import { type Logger, pino, destination, stdTimeFunctions } from "pino";

/** JSON lines on standard error, or readable ones if that is a terminal. */
export async function createLogger(level: string): Promise<Logger> {
  const options = { level, base: undefined, timestamp: stdTimeFunctions.isoTime };
  if (!process.stderr.isTTY) {
    return pino(
      { ...options, formatters: { level: (label) => ({ level: label }) } },
      destination({ dest: 2, sync: true }),
    );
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
