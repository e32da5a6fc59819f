import { z } from "zod";
import type { PlaybookCounts } from "../run/result.ts";

/** The status fields of the original Ansible operator. The phase `Running` means that the last run succeeded. */
export interface LegacyResult extends PlaybookCounts {
  phase: "Creating" | "Running" | "Failed";
  reason?: string | undefined;
}

const HISTORY_LIMIT = 10;
const COUNTS = ["ok", "changed", "skipped", "failures"] as const;
const FIELDS = ["phase", "reason", "completion", ...COUNTS] as const;

const count = z.int().catch(0);
const stored = z.object({
  phase: z.enum(["Creating", "Running", "Failed"]).catch("Creating"),
  ok: count,
  changed: count,
  skipped: count,
  failures: count,
  completion: z.iso.datetime({ local: true }).catch("0001-01-01T00:00:00"),
  reason: z.string().max(1024).optional().catch(undefined),
});
const ourHistory = z.array(z.looseObject({ ok: z.int(), completion: z.string() })).default([]);

/** Reads the last run's result from a status. Fields that are missing or invalid get defaults. */
export function readLegacyResult(status: object = {}): LegacyResult {
  const { reason, ...result } = stored.parse(status);
  return result.phase === "Failed" ? { ...result, reason } : result;
}

/**
 * Returns the legacy status fields to write. A field whose value the operator did not write belongs to the playbook,
 * and is left alone.
 */
export function buildLegacyFields(
  status: Record<string, unknown>,
  result: LegacyResult,
  previous: LegacyResult | undefined,
): Record<string, unknown> {
  const ours = FIELDS.filter((field) => status[field] === undefined || status[field] === previous?.[field]);
  const fields = Object.fromEntries(ours.map((field) => [field, result[field]]));

  const history = ourHistory.safeParse(status.history).data;
  if (!history) return fields;
  if (previous && COUNTS.some((name) => previous[name] !== result[name])) {
    const { phase: _phase, reason: _reason, ...entry } = previous;
    const last = history.at(-1);
    if (Object.entries(entry).some(([field, value]) => last?.[field] !== value)) history.push(entry);
  }
  return history.length > 0 ? { ...fields, history: history.slice(-HISTORY_LIMIT) } : fields;
}
