/** Every option of `T` by name, so that the compiler keeps the list whole. */
export type OptionNames<T> = Record<keyof T, true>;

/** Modules and tests are loaded with no type check, and a misspelt option would silently do nothing. */
export function refuseUnknownOptions(given: object, names: Record<string, true>, of: string): void {
  const stray = Object.keys(given).find((key) => !Object.hasOwn(names, key));
  if (stray !== undefined) throw new Error(`"${stray}" is not an option of ${of}.`);
}
