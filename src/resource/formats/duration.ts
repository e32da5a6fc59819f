const UNITS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|[uµμm]s|[smhd])/gy;
/** Go counts nanoseconds in 63 bits. */
const LONGEST = 2 ** 63 / 1e6;

/**
 * Parses a duration as Kubernetes writes it, such as `1h30m`, into milliseconds. It also accepts `d` for days. Returns
 * undefined if the text is not a duration.
 */
export function parseDuration(text: string): number | undefined {
  const unsigned = text.replace(/^[-+]/, "");
  if (unsigned === "0") return 0;
  const terms = [...unsigned.matchAll(TERM)];
  if (unsigned === "" || terms.map(([term]) => term).join("") !== unsigned) return undefined;
  const total = terms.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNITS[unit] as number), 0);
  if (total > LONGEST) return undefined;
  return text.startsWith("-") ? -total : total;
}
