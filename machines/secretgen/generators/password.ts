import { randomInt } from "node:crypto";
import type { PasswordSpec } from "./resources.ts";

const LOWERCASE = "abcdefghijklmnopqrstuvwxyz";
const UPPERCASE = LOWERCASE.toUpperCase();
const DIGITS = "0123456789";

/**
 * Generates a password: it draws the minimum of each character class, fills up with letters and digits, and shuffles.
 */
export function generatePassword(spec: PasswordSpec): string {
  const required = [
    ...draw(spec.digits, DIGITS),
    ...draw(spec.symbols, spec.symbolCharSet),
    ...draw(spec.uppercaseLetters, UPPERCASE),
    ...draw(spec.lowercaseLetters, LOWERCASE),
  ];
  const shuffled: string[] = [];
  for (const character of [...required, ...draw(spec.length - required.length, LOWERCASE + UPPERCASE + DIGITS)]) {
    const place = randomInt(shuffled.length + 1);
    shuffled.push(shuffled[place] ?? character);
    shuffled[place] = character;
  }
  return shuffled.join("");
}

/** Draws random characters by code point, so that a symbol outside ASCII stays whole. */
function draw(count: number, alphabet: string): string[] {
  const characters = Array.from(alphabet);
  return Array.from({ length: count }, () => characters[randomInt(characters.length)] as string);
}
