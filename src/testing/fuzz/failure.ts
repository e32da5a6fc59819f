/** What a check of `fuzz` has found. Failures with one `signature` may have the same cause. */
export class CheckFailure extends Error {
  readonly signature: string;

  constructor(message: string, signature: string, options?: ErrorOptions) {
    super(message, options);
    this.signature = signature;
  }
}
