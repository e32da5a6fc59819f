/** What a check of `fuzz` has found. Failures with one `signature` may have the same cause. */
export class CheckFailure extends Error {
  /** It is private, since a test runner prints the public fields of an error. */
  readonly #signature: string;

  constructor(message: string, signature: string, options?: ErrorOptions) {
    super(message, options);
    this.#signature = signature;
  }

  get signature(): string {
    return this.#signature;
  }
}
