/** Lists every option of `T` by name, so that the compiler notices when one is missing. */
export type OptionNames<T> = Record<keyof T, true>;

/**
 * Throws on an unknown option. Modules and tests are loaded with no type check, so a misspelt option would otherwise
 * silently do nothing.
 */
export function refuseUnknownOptions(given: object, names: Record<string, true>, of: string): void {
  const stray = Object.keys(given).find((key) => !Object.hasOwn(names, key));
  if (stray !== undefined) throw new Error(`"${stray}" is not an option of ${of}.`);
}
