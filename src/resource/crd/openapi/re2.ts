/** Names the first feature of a JavaScript pattern that Go's regular expressions lack. */
export function findUnsupportedInRe2(source: string): string | undefined {
  const escapes = source.match(/\\[pP]\{[^}]*\}|\\./g) ?? [];
  const outline = source.replace(/\\u\{\w+\}|\\.|\[(?:\\.|[^\]\\])*\]/g, "x");
  const repeats = [...outline.matchAll(/\{(\d+),?(\d*)\}/g)].flatMap((match) => match.slice(1).map(Number));
  if (/\(\?<?[=!]/.test(outline)) return "a lookahead or lookbehind";
  if (escapes.some((escape) => /^\\[1-9k]/.test(escape))) return "a backreference";
  if (repeats.some((count) => count > 1000)) return "a repeat count over 1000";
  // Of the Unicode properties, Go knows the general categories by their short names, and the scripts.
  const foreign = escapes.find((escape) => /^\\(?:c|[pP]\{(?![A-Z][a-z]?\}|Script=))/.test(escape));
  return foreign && `the escape ${foreign}`;
}

/** Rewrites a JavaScript pattern and its flags in Go's RE2 syntax. */
export function toRe2(source: string, flags: string): string {
  const modes = flags.replace(/[^ims]/g, "");
  const body = source.replace(/\\u\{\w+\}|\\u\w{4}|\\[pP]\{Script=|\\.|\[\^\]/g, (token) => {
    if (token.startsWith("\\u")) return `\\x{${token.slice(2).replace(/[{}]/g, "")}}`;
    return token === "[^]" ? "[\\s\\S]" : token.replace("Script=", "");
  });
  return modes ? `(?${modes})${body}` : body;
}
