import { isRecord } from "../objects.ts";

const ACRONYMS = ["HTTP", "URL", "IP"];

/**
 * Converts a spec key exactly as operator-sdk does. Roles depend on its oddities, such as `useHTTPS` giving
 * `use_http_s`.
 */
export function snakeCase(key: string): string {
  const spaced = key.replace(/([A-Za-z])(\d+)([A-Za-z]\d+)/g, "$1 $2 $3").replace(/^ +|(?<! ) +$/g, "");
  const words = splitWords(ACRONYMS.reduce(separateAcronym, spaced));
  const prefixed = /^[A-Z]/.test(spaced) && !ACRONYMS.some((acronym) => acronym.toLowerCase() === words[0]);
  return (prefixed ? "_" : "") + words.join("_");
}

/**
 * Converts keys at every depth. If several keys convert to the same one, a key that needed no conversion wins, or else
 * the last in sorted order.
 */
export function snakeCaseKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(snakeCaseKeys);
  if (!isRecord(value)) return value;
  const keys = Object.keys(value)
    .sort()
    .map((key) => ({ key, converted: snakeCase(key) }));
  keys.sort((a, b) => Number(a.key === a.converted) - Number(b.key === b.converted));
  return Object.fromEntries(keys.map(({ key, converted }) => [converted, snakeCaseKeys(value[key])]));
}

function separateAcronym(text: string, acronym: string): string {
  return text.replace(new RegExp(`${acronym}s?`), (found, start: number) => {
    const isLast = start + found.length === text.length;
    return `${start > 0 || isLast ? "_" : ""}${found.toUpperCase()}${isLast ? "" : "_"}`;
  });
}

function splitWords(text: string): string[] {
  const words: string[] = [];
  let word = "";
  const end = (next: string = ""): void => {
    words.push(word.toLowerCase());
    word = next;
  };
  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    const pair = word === "" ? "" : text.slice(index, index + 2);
    if (" _-".includes(character)) end();
    else if (/^[A-Z][a-z]/.test(pair)) end(character);
    else {
      word += character;
      if (/^[a-z][A-Z]/.test(pair)) end();
    }
  }
  end();
  return words;
}
