import { type DestinationStream, type Logger, symbols } from "pino";
import { isRecord } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";

/** The runtime sets these itself. A Secret may well hold a namespace's name, and the line must still name its object. */
const OWN_FIELDS = new Set(["level", "time", "controller", "object", "state", "runId", "task", "trace_id", "span_id"]);

/**
 * Makes a child logger, and the children made from it, remove secrets from each line.
 * It works on the finished line, so that nothing that pino adds or formats can get past it.
 */
export function redactLines(child: Logger, secrets: Redactor): Logger {
  const stream = (child as unknown as Record<symbol, DestinationStream>)[symbols.streamSym] as DestinationStream;
  const write = (line: string): void => stream.write(secrets.isEmpty ? line : redactLine(line, secrets));
  return Object.assign(child, { [symbols.streamSym]: { write } });
}

function redactLine(line: string, secrets: Redactor): string {
  const fields = JSON.parse(line, (_key, value: unknown) =>
    isRecord(value) && value.type === "Buffer" && Array.isArray(value.data) ? Buffer.from(value.data) : value,
  ) as Record<string, unknown>;
  const redacted = Object.entries(fields).map(([key, value]) => [
    key,
    OWN_FIELDS.has(key) ? value : secrets.redact(value),
  ]);
  return `${JSON.stringify(Object.fromEntries(redacted))}\n`;
}
